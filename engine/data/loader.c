#include "engine/data/loader.h"

#include <pthread.h>

#include "engine/support/alloc.h"

typedef struct {
    float *sample;
    bool ready, failed;
    DdError error;
} Slot;

struct Loader {
    LoaderJob job;
    Slot *slots; /* sample i goes in slot i % slot_count */
    size_t slot_count;
    pthread_t *threads;
    int thread_count;

    pthread_mutex_t lock; /* over what follows, and each slot's `ready` */
    pthread_cond_t changed;
    size_t claimed;  /* samples that workers have begun */
    size_t taken;    /* samples handed out */
    size_t released; /* samples whose slots may be reused */
    bool stopping;
};

static void fill_slot(const Loader *loader, size_t index)
{
    Slot *slot = &loader->slots[index % loader->slot_count];
    slot->failed = !loader->job.make(loader->job.context, index, slot->sample, &slot->error);
}

static void *work(void *context)
{
    Loader *loader = context;
    pthread_mutex_lock(&loader->lock);
    while (!loader->stopping && loader->claimed < loader->job.count) {
        if (loader->claimed == loader->released + loader->slot_count) {
            pthread_cond_wait(&loader->changed, &loader->lock);
            continue;
        }
        size_t index = loader->claimed++;
        pthread_mutex_unlock(&loader->lock);
        fill_slot(loader, index);
        pthread_mutex_lock(&loader->lock);
        loader->slots[index % loader->slot_count].ready = true;
        pthread_cond_broadcast(&loader->changed);
    }
    pthread_mutex_unlock(&loader->lock);
    return NULL;
}

Loader *loader_start(LoaderJob job, int workers, size_t batch)
{
    Loader *loader = alloc_zeroed(1, sizeof *loader);
    loader->job = job;
    loader->slot_count = workers ? batch + (size_t)workers : 1;
    loader->slots = alloc_zeroed(loader->slot_count, sizeof *loader->slots);
    for (size_t i = 0; i < loader->slot_count; i++)
        loader->slots[i].sample = alloc_zeroed(job.sample_floats, sizeof(float));

    pthread_mutex_init(&loader->lock, NULL);
    pthread_cond_init(&loader->changed, NULL);
    loader->threads = alloc_zeroed((size_t)workers, sizeof *loader->threads);
    /* With fewer threads than asked for, or none, loading is only slower. */
    while (loader->thread_count < workers &&
           pthread_create(&loader->threads[loader->thread_count], NULL, work, loader) == 0)
        loader->thread_count++;
    return loader;
}

const float *loader_next(Loader *loader, DdError *error)
{
    size_t index = loader->taken++;
    Slot *slot = &loader->slots[index % loader->slot_count];
    if (loader->thread_count == 0) {
        fill_slot(loader, index);
    } else {
        pthread_mutex_lock(&loader->lock);
        loader->released = index;
        pthread_cond_broadcast(&loader->changed);
        while (!slot->ready)
            pthread_cond_wait(&loader->changed, &loader->lock);
        slot->ready = false;
        pthread_mutex_unlock(&loader->lock);
    }
    if (!slot->failed)
        return slot->sample;
    *error = slot->error;
    error->status = DD_FAILED; /* the data was sound when the run began */
    return NULL;
}

void loader_stop(Loader *loader)
{
    pthread_mutex_lock(&loader->lock);
    loader->stopping = true;
    pthread_cond_broadcast(&loader->changed);
    pthread_mutex_unlock(&loader->lock);
    for (int i = 0; i < loader->thread_count; i++)
        pthread_join(loader->threads[i], NULL);
    pthread_cond_destroy(&loader->changed);
    pthread_mutex_destroy(&loader->lock);
    for (size_t i = 0; i < loader->slot_count; i++)
        free(loader->slots[i].sample);
    free(loader->slots);
    free(loader->threads);
    free(loader);
}
