/* The logs name line 7. */
#include <assert.h>

static int slots[4];

static void ring_put(int at, int value) {
    assert(at < 4 && "ring is full");
    slots[at] = value;
}

void ring_fill(int n) {
    for (int i = 0; i < n; i++) {
        ring_put(i, i);
    }
}

#ifdef RING_MAIN
int main(void) {
    ring_fill(5);
}
#endif
