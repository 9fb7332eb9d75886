#include "engine/data/distortion.h"

#include <math.h>

#include "kernels/tensor.h"

static const double ANGLE_DEVIATION = 15 * M_PI / 180, ASPECT_DEVIATION = 0.1, MOST_SHEAR = 0.1;
static const double MOST_BRIGHTNESS = 0.5, LOGISTIC_REACH = 6.279;

static double either_way(Random *random, double most)
{
    return random_between(random, -most, most);
}

static bool toss(Random *random)
{
    return random_unit(random) < 0.5;
}

Geometry geometry_draw(Random *random, double least_zoom, double most_zoom)
{
    Geometry geometry;
    geometry.zoom = random_between(random, least_zoom, most_zoom);
    geometry.aspect = 1 + ASPECT_DEVIATION * random_normal(random); /* never 9 deviations out */
    for (int axis = 0; axis < 2; axis++) {
        geometry.shift[axis] = either_way(random, 1);
        geometry.shear[axis] = either_way(random, MOST_SHEAR);
    }
    geometry.angle = ANGLE_DEVIATION * random_normal(random);
    geometry.flips = toss(random);
    return geometry;
}

Tint tint_draw(Random *random)
{
    Tint tint = {0};
    if (toss(random))
        tint.brightness = either_way(random, MOST_BRIGHTNESS);
    if (toss(random))
        for (int channel = 0; channel < CHANNELS; channel++)
            tint.channels[channel] = either_way(random, MOST_BRIGHTNESS);
    if (toss(random))
        tint.contrast = either_way(random, 1);
    return tint;
}

static double gamma_of(double brightness)
{
    return brightness > 0 ? 1 - brightness : 1 / (1 + brightness);
}

/* The logistic curve, rescaled to run from (0, 0) to (1, 1), is a tanh about its middle. */
static double with_contrast(double x, double contrast)
{
    if (contrast == 0 || x == 0) /* a gamma below 1 would magnify black's rounding error */
        return x;
    double reach = LOGISTIC_REACH / 2, height = tanh(reach), centred = 2 * x - 1;
    double curved = contrast > 0 ? tanh(reach * centred) / height : atanh(height * centred) / reach;
    return x + fabs(contrast) * ((curved + 1) / 2 - x);
}

void tint_tabulate(const Tint *tint, Palette *palette)
{
    for (int level = 0; level < LEVELS; level++) {
        float x = (float)with_contrast(level / (LEVELS - 1.0), tint->contrast);
        for (int channel = 0; channel < CHANNELS; channel++)
            palette->values[channel][level] =
                powf(x, (float)(gamma_of(tint->brightness) * gamma_of(tint->channels[channel])));
    }
}

typedef struct {
    double x, y;
} Point;

/* Where in the picture a point of the square comes from. Pixel i spans i to i + 1 in both. */
static Point trace_back(Point point, Region region, const Geometry *geometry, double side)
{
    double x = (point.x - side / 2) * (geometry->flips ? -1 : 1), y = point.y - side / 2;
    double cosine = cos(geometry->angle), sine = sin(geometry->angle);
    Point upright = {cosine * x + sine * y, cosine * y - sine * x};

    const double *shear = geometry->shear;
    x = (upright.x - shear[0] * upright.y) / (1 - shear[0] * shear[1]);
    y = (upright.y - shear[1] * upright.x) / (1 - shear[0] * shear[1]);

    double scale = geometry->zoom * side / fmin(region.width, region.height);
    double across = scale * sqrt(geometry->aspect), down = scale / sqrt(geometry->aspect);
    x -= geometry->shift[0] * fabs(across * region.width - side) / 2;
    y -= geometry->shift[1] * fabs(down * region.height - side) / 2;
    return (Point){region.left + region.width / 2 + x / across,
                   region.top + region.height / 2 + y / down};
}

/* The inner loop is in integers, with a pixel's channels side by side in one, which makes it
 * several times faster. A spot is rounded to 1/64 of a pixel, so that each channel fits its lane.
 */
enum { SPOT_BITS = 32, WEIGHT_BITS = 6, WEIGHT_ONE = 1 << WEIGHT_BITS, LANE_BITS = 21 };

typedef struct {
    int64_t x, y;
} Spot;

static Spot spot_at(double x, double y)
{
    return (Spot){llround(ldexp(x, SPOT_BITS)), llround(ldexp(y, SPOT_BITS))};
}

static inline uint64_t lanes_of(Colour colour)
{
    return colour.red | (uint64_t)colour.green << LANE_BITS |
           (uint64_t)colour.blue << 2 * LANE_BITS;
}

/* In 64ths of a pixel from the first pixel's centre, and no farther out than the last one's. */
static inline int64_t among_centres(int64_t spot, int64_t pixels)
{
    int64_t rounded = ((spot >> (SPOT_BITS - WEIGHT_BITS - 1)) + 1) >> 1;
    return min64(max64(rounded - WEIGHT_ONE / 2, 0), (pixels - 1) * WEIGHT_ONE);
}

static inline uint64_t bilinear(const Canvas *picture, Spot spot)
{
    int64_t x = among_centres(spot.x, picture->cols), y = among_centres(spot.y, picture->rows);
    uint64_t right = (uint64_t)x % WEIGHT_ONE, lower = (uint64_t)y % WEIGHT_ONE;
    const Colour *above = picture->pixels + (y >> WEIGHT_BITS) * picture->cols + (x >> WEIGHT_BITS);
    const Colour *below = lower ? above + picture->cols : above;
    uint64_t first = lanes_of(above[0]) * (WEIGHT_ONE - lower) + lanes_of(below[0]) * lower;
    uint64_t second =
        lanes_of(above[right != 0]) * (WEIGHT_ONE - lower) + lanes_of(below[right != 0]) * lower;
    return first * (WEIGHT_ONE - right) + second * right;
}

/* A grid of spots in the picture, with `factor` each way for a pixel of the square. */
typedef struct {
    Spot first, across, down;
    Spot least, most; /* the region's corners */
    int64_t factor;
} Grid;

static Grid lay_grid(Region region, const Geometry *geometry, double side)
{
    Point corner = trace_back((Point){0, 0}, region, geometry, side);
    Point right = trace_back((Point){1, 0}, region, geometry, side);
    Point lower = trace_back((Point){0, 1}, region, geometry, side);
    Point across = {right.x - corner.x, right.y - corner.y};
    Point down = {lower.x - corner.x, lower.y - corner.y};
    double pitch = fmax(hypot(across.x, across.y), hypot(down.x, down.y));
    double factor = ceil(pitch * (1 - 1e-6)); /* a whole pitch stays whole despite rounding */
    return (Grid){spot_at(corner.x + (across.x + down.x) / factor / 2,
                          corner.y + (across.y + down.y) / factor / 2),
                  spot_at(across.x / factor, across.y / factor),
                  spot_at(down.x / factor, down.y / factor),
                  spot_at(region.left, region.top),
                  spot_at(region.left + region.width, region.top + region.height),
                  (int64_t)factor};
}

static inline void sum_pixel(const Canvas *picture, const Grid *grid, int64_t row, int64_t col,
                             int64_t sums[CHANNELS])
{
    for (int64_t j = row * grid->factor; j < (row + 1) * grid->factor; j++) {
        Spot spot = {grid->first.x + j * grid->down.x + col * grid->factor * grid->across.x,
                     grid->first.y + j * grid->down.y + col * grid->factor * grid->across.y};
        for (int64_t i = 0; i < grid->factor;
             i++, spot.x += grid->across.x, spot.y += grid->across.y) {
            if (spot.x < grid->least.x || spot.x >= grid->most.x || spot.y < grid->least.y ||
                spot.y >= grid->most.y)
                continue;
            int64_t lanes = (int64_t)bilinear(picture, spot), mask = (1 << LANE_BITS) - 1;
            sums[0] += lanes & mask;
            sums[1] += lanes >> LANE_BITS & mask;
            sums[2] += lanes >> 2 * LANE_BITS;
        }
    }
}

void distort(const Canvas *picture, Region region, const Geometry *geometry, const Palette *palette,
             int64_t side, float *square)
{
    Grid grid = lay_grid(region, geometry, (double)side);
    double share = 1 / (double)(grid.factor * grid.factor * WEIGHT_ONE * WEIGHT_ONE);
    for (int64_t row = 0; row < side; row++)
        for (int64_t col = 0; col < side; col++) {
            int64_t sums[CHANNELS] = {0};
            sum_pixel(picture, &grid, row, col, sums);
            for (int channel = 0; channel < CHANNELS; channel++)
                *square++ = palette->values[channel][(int)((double)sums[channel] * share + 0.5)];
        }
}
