/* A CUDA driver with one GPU, whose memory is the host's. It does all work at once, and fails the running
 * test when it is misused. */
#ifndef FV_TESTS_KERNELS_CUDA_FAKE_DRIVER_H
#define FV_TESTS_KERNELS_CUDA_FAKE_DRIVER_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/common.h"

enum { FAKE_MULTIPROCESSORS = 132 };

typedef struct fake_driver_state {
    int capability;           /* 90 for compute capability 9.0; 0 for a machine with no driver */
    int compiled_for;         /* the target of the kernels that it finds: 0 for its own, and -1 for none */
    bool forbidden;           /* as a Jetson is to a user outside the group render */
    int failing_alloc;        /* if positive, the allocation of this number from now on fails */
    int allocations, streams; /* that exist */
    size_t bytes;             /* in those allocations */
} fake_driver_state;

extern fake_driver_state fake_driver;

/* Fails the test unless the range is aligned to 4 bytes, and lies within one allocation that has been
 * cleared. */
void assert_on_device(const void *data, size_t bytes);

#endif
