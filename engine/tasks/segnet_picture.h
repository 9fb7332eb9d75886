/* The picture of an autoencoder's run: some images, each as its tiles, over their reconstruction.
 */
#ifndef ENGINE_TASKS_SEGNET_PICTURE_H
#define ENGINE_TASKS_SEGNET_PICTURE_H

#include "engine/formats/canvas.h"

typedef struct {
    int64_t count, tiles_across, tile_side;
    const Colour *inputs, *outputs; /* image after image, and within each, tile after tile */
} Reconstructions;

bool reconstructions_save(const Reconstructions *shown, const char *path, DdError *error);

#endif
