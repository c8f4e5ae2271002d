/* Signal filters whose loops cannot be written as array operations. filters.json describes them to sotdb.
 *
 *     cc -O2 -shared -fPIC -o samples/kernels/libfilters.so samples/kernels/filters.c */
#include <stdint.h>

/* An exponential moving average along each row. */
void smooth(const float *signal, float *smoothed, int64_t rows, int64_t length, float weight) {
    for (int64_t row = 0; row < rows; row++, signal += length, smoothed += length) {
        for (int64_t i = 0; i < length; i++) {
            smoothed[i] = i == 0 ? signal[0] : smoothed[i - 1] + weight * (signal[i] - smoothed[i - 1]);
        }
    }
}

/* Limits each step from one sample to the next, in place. Returns how many steps were too large. */
int64_t limit_slew(float *signal, int64_t rows, int64_t length, float largest) {
    int64_t limited = 0;
    for (int64_t row = 0; row < rows; row++, signal += length) {
        for (int64_t i = 1; i < length; i++) {
            float step = signal[i] - signal[i - 1];
            if (step > largest || step < -largest) {
                signal[i] = signal[i - 1] + (step > 0 ? largest : -largest);
                limited++;
            }
        }
    }
    return limited;
}
