#include "engine/apply/order.h"

#include "engine/support/clock.h"

bool order_should_stop(const Order *order)
{
    const DdObserver *observer = order->observer;
    return observer->should_stop && observer->should_stop(observer->context);
}

void order_count_image(const Order *order, DdProgress *progress, double started)
{
    const DdObserver *observer = order->observer;
    progress->images_per_second = (double)++progress->step / (clock_seconds() - started);
    progress->seconds_left =
        (double)(progress->steps - progress->step) / progress->images_per_second;
    if (observer->progress)
        observer->progress(observer->context, progress);
}
