/* ddrun's side of a race. It names the device, and then answers one line of standard input at a
 * time, so that contest.py can take turns with PyTorch:
 *     step     runs training steps for at least 50 ms, and prints the seconds of one
 *     peak     prints the device's peak bytes
 *     kernels  runs a step, and prints a JSON list with each call's kernel, seconds, FLOPs and
 *              the bytes of its operands */
#ifndef TESTS_BENCH_SERVE_H
#define TESTS_BENCH_SERVE_H

#include "engine/passes/program.h"

void serve_steps(Program *step);

#endif
