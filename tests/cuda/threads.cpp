/* Runs a kernel's threads one at a time, each on a stack of its own, switching at barriers. */
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "tests/cuda/emulator.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

/* swapcontext makes a system call for each switch, which would be most of the tests' time. */
extern "C" void emulator_switch(void **save_stack, void *load_stack);
asm(R"(
    .text
    .globl emulator_switch
    .hidden emulator_switch
emulator_switch:
    .irp register, rbx, rbp, r12, r13, r14, r15
    pushq %\register
    .endr
    movq %rsp, (%rdi)
    movq %rsi, %rsp
    .irp register, r15, r14, r13, r12, rbp, rbx
    popq %\register
    .endr
    ret
)");

namespace emulator
{

uint3 threadIdx, blockIdx;

namespace
{

constexpr unsigned MAX_THREADS = 1024, SAVED_REGISTERS = 6;
constexpr size_t STACK_BYTES = 128 << 10;

struct Context {
    void *saved;
    const void *bottom;
    size_t size;
};

struct Thread : Context {
    const char *file; /* of the barrier that it waits at, or null once it has finished */
    int line;
};

Thread threads[MAX_THREADS], *running;
Context scheduler;
const std::function<void()> *kernel;

void switch_to(Context *from, const Context *to)
{
#ifdef __SANITIZE_ADDRESS__
    void *fake_stack;
    __sanitizer_start_switch_fiber(&fake_stack, to->bottom, to->size);
    emulator_switch(&from->saved, to->saved);
    __sanitizer_finish_switch_fiber(fake_stack, from == &scheduler ? nullptr : &scheduler.bottom,
                                    from == &scheduler ? nullptr : &scheduler.size);
#else
    emulator_switch(&from->saved, to->saved);
#endif
}

void thread_main()
{
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(nullptr, &scheduler.bottom, &scheduler.size);
#endif
    for (;;) {
        (*kernel)();
        running->file = nullptr;
        switch_to(running, &scheduler);
    }
}

void resume(unsigned index)
{
    running = &threads[index];
    threadIdx = {index, 0, 0};
    if (!running->bottom) {
        char *stack = (char *)mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect(stack, 4096, PROT_NONE);
        /* Staggered, or every stack's top would compete for the same few cache sets. */
        void **top = (void **)(stack + STACK_BYTES - index % 16 * 256) - 2;
        *top = (void *)thread_main;
        *(Context *)running = {top - SAVED_REGISTERS, stack, STACK_BYTES};
    }
    switch_to(&scheduler, running);
    running = nullptr;
}

void run_block(unsigned count, bool reverse)
{
    auto nth = [&](unsigned i) { return reverse ? count - 1 - i : i; };
    const Thread &leader = threads[nth(0)];
    resume(nth(0));
    /* If one thread meets no barrier, none may, and the others need no stacks. */
    if (!leader.file) {
        for (unsigned i = 1; i < count; i++) {
            threadIdx = {nth(i), 0, 0};
            (*kernel)();
        }
        return;
    }
    for (;; resume(nth(0))) {
        for (unsigned i = 1; i < count; i++) {
            resume(nth(i));
            const Thread &other = threads[nth(i)];
            if (other.file != leader.file || (leader.file && other.line != leader.line))
                fail("the threads of a block reached different barriers");
        }
        if (!leader.file)
            return;
    }
}

} // namespace

void barrier(const char *file, int line)
{
    if (!running)
        fail("only some threads of a block reached a barrier");
    running->file = file;
    running->line = line;
    switch_to(running, &scheduler);
}

void launch(cudaStream_t stream, unsigned blocks, unsigned count, std::function<void()> thread)
{
    if (blocks == 0 || blocks > INT32_MAX || count == 0 || count > MAX_THREADS)
        fail("a launch has an invalid size");
    enqueue(stream, [=] {
        const char *order = getenv("EMULATOR_REVERSE");
        bool reverse = order && *order;
        kernel = &thread;
        for (unsigned block = 0; block < blocks; block++) {
            blockIdx = {reverse ? blocks - 1 - block : block, 0, 0};
            run_block(count, reverse);
        }
    });
}

} // namespace emulator
