/* The other kernels that a compiled program could use, and putting them to use. */
#ifndef ENGINE_PASSES_CHOICES_H
#define ENGINE_PASSES_CHOICES_H

#include "engine/passes/program.h"

/* A kernel that is prepared for a call, but is not in a program. */
typedef struct {
    const Kernel *kernel;
    Plan plan;
} Candidate;

/* False if the kernel refuses the call or is not available, or if the back end has failed. */
bool candidate_prepare(Candidate *candidate, Backend *backend, const Kernel *kernel,
                       const Call *call);
void candidate_release(Candidate *candidate);

/* Exchanges a launch's kernel with the candidate, so a second swap undoes the first. The program
 * must not have been captured, and its workspace must have room for the result. */
void program_swap(Program *program, int launch, Candidate *candidate);

/* For all the calls that are equal but for their data. */
typedef struct {
    char *call; /* in words, which are the same from one process to the next */
    int first_launch;
    const Kernel *usual, *chosen;
    Candidate *rivals; /* of the usual kernel */
    size_t rival_count;
} Choice;

typedef struct {
    Choice *items; /* in the order of their first launches */
    size_t count;
} Choices;

/* Lists a program's distinct calls, each with its usual kernel chosen. The rivals are all the
 * others that can be prepared for it, unfused.h's among them, but never a reference kernel.
 * Touches no device memory. */
bool choices_list(Choices *choices, const Program *program, DdError *error);
void choices_free(Choices *choices);

/* NULL if there is none. */
Choice *choices_find(const Choices *choices, const char *call);
Choice *choices_find_for(const Choices *choices, const Call *call);

/* Enough for a program that still has its usual kernels, whichever rivals come to be chosen. */
size_t choices_workspace_bytes(const Choices *choices, const Program *program);

/* Puts the chosen kernels in any program on the same back end, wherever it has their calls. */
bool choices_apply(const Choices *choices, Program *program, DdError *error);

#endif
