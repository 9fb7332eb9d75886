#include "engine/tasks/segnet_picture.h"

#include "engine/formats/png.h"
#include "engine/support/alloc.h"
#include "engine/train/caption.h"
#include "kernels/tensor.h"

enum { MARGIN = 8, GAP = 2, SMALLEST_PANEL = 192, CAPTION_BAND = CAPTION_HEIGHT + 2 * MARGIN };

static void draw_tile(Colour *corner, int64_t pitch, const Colour *tile, int64_t side, int64_t zoom)
{
    for (int64_t row = 0; row < side * zoom; row++)
        for (int64_t col = 0; col < side * zoom; col++)
            corner[row * pitch + col] = tile[row / zoom * side + col / zoom];
}

bool reconstructions_save(const Reconstructions *shown, const char *path, DdError *error)
{
    int64_t across = shown->tiles_across, side = shown->tile_side, tiles = across * across;
    int64_t zoom = divide_up(SMALLEST_PANEL, across * side), step = side * zoom + GAP;
    int64_t panel = across * step - GAP, band = CAPTION_BAND + panel;
    Canvas canvas = {.rows = 2 * band + MARGIN, .cols = MARGIN + shown->count * (panel + MARGIN)};
    canvas.pixels = alloc_zeroed((size_t)(canvas.rows * canvas.cols), sizeof(Colour));
    for (int rebuilt = 0; rebuilt < 2; rebuilt++) {
        caption_draw(&canvas, rebuilt * band + MARGIN, MARGIN, rebuilt ? "Output" : "Input");
        for (int64_t i = 0; i < shown->count * tiles; i++) {
            int64_t top = rebuilt * band + CAPTION_BAND + i % tiles / across * step;
            int64_t left = MARGIN + i / tiles * (panel + MARGIN) + i % across * step;
            draw_tile(canvas.pixels + top * canvas.cols + left, canvas.cols,
                      (rebuilt ? shown->outputs : shown->inputs) + i * side * side, side, zoom);
        }
    }
    bool ok = canvas_save_png(&canvas, path, error);
    free(canvas.pixels);
    return ok;
}
