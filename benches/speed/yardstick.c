// What ThreadSanitizer gets to check: eight threads pass a 64 KiB tile round between barriers, as
// the waves of a GEMM do. It prints the accesses for each CPU second, less the barriers' own cost.
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

#define THREADS 8
#define ROUNDS 1500
#define OWN_WORDS 1024
// A thread writes its own part, and reads those of three threads.
#define PARTS_READ 3

static volatile uint64_t tile[THREADS][OWN_WORDS];
static pthread_barrier_t barrier;
static int words;

static void *work(void *number) {
    uintptr_t own = (uintptr_t)number, total = 0;
    const int count = words;
    const uintptr_t parts[PARTS_READ] = {own / 4 * 2, own / 4 * 2 + 1, 4 + own % 4};
    for (int round = 0; round < ROUNDS; round++) {
        for (int word = 0; word < count; word++) tile[own][word] = word;
        pthread_barrier_wait(&barrier);
        for (int part = 0; part < PARTS_READ; part++)
            for (int word = 0; word < count; word++) total += tile[parts[part]][word];
        pthread_barrier_wait(&barrier);
    }
    return (void *)total;
}

static double seconds_with(int words_of_a_part) {
    pthread_t threads[THREADS];
    words = words_of_a_part;
    clock_t start = clock();
    for (uintptr_t own = 0; own < THREADS; own++) pthread_create(threads + own, 0, work, (void *)own);
    for (int own = 0; own < THREADS; own++) pthread_join(threads[own], 0);
    return (double)(clock() - start) / CLOCKS_PER_SEC;
}

int main(void) {
    pthread_barrier_init(&barrier, 0, THREADS);
    double seconds = seconds_with(OWN_WORDS) - seconds_with(0);
    printf("%.0f\n", (1.0 + PARTS_READ) * OWN_WORDS * THREADS * ROUNDS / seconds);
    return 0;
}
