/* Kernels for the tests. trials.json is also the fixture of the manifest's format 1. */
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

static int64_t calls;

int64_t call_count(void) {
    return calls;
}

void axpy(int64_t n, double a, const double *x, double *y) {
    calls++;
    for (int64_t i = 0; i < n; i++) {
        y[i] += a * x[i];
    }
}

void square(const float *x, float *squares, uint8_t n) {
    calls++;
    for (int i = 0; i < n; i++) {
        squares[i] = x[i] * x[i];
    }
}

int32_t histogram(const int32_t *values, int64_t n, int64_t *counts, int32_t bins, int32_t *range) {
    int32_t outside = 0;
    calls++;
    for (int64_t i = 0; i < n; i++) {
        if (values[i] >= 0 && values[i] < bins) {
            counts[values[i]]++;
        } else {
            outside++;
        }
    }
    range[1] = bins;
    return outside;
}

#define IDENTITY(name, type)                                                                                           \
    type same_##name(type value) {                                                                                     \
        return value;                                                                                                  \
    }
IDENTITY(bool, bool)
IDENTITY(int8, int8_t)
IDENTITY(int16, int16_t)
IDENTITY(int32, int32_t)
IDENTITY(int64, int64_t)
IDENTITY(uint8, uint8_t)
IDENTITY(uint16, uint16_t)
IDENTITY(uint32, uint32_t)
IDENTITY(uint64, uint64_t)
IDENTITY(float32, float)
IDENTITY(float64, double)

void crash_if_negative(const double *x, int64_t n) {
    if (n > 0 && x[0] < 0) {
        (void)signal(SIGSEGV, SIG_DFL);
        (void)raise(SIGSEGV);
    }
}
