// A producer hands numbers to a consumer through two slots. The consumer frees a slot before it
// has read it. Defining FIXED repairs that.
//
//     trace-analyze header c > trace_analyze.h
//     cc -I. -pthread samples/host/slots.c -o slots
//     ./slots run.bin && trace-analyze run.bin
#include "trace_analyze.h"

#include <pthread.h>
#include <semaphore.h>

#ifndef ROUNDS
#define ROUNDS 100
#endif
#ifndef RECORDS
#define RECORDS 4096
#endif
#ifndef WAIT_FOR_READER
#define WAIT_FOR_READER 0
#endif

#define SLOTS 2
#define FULL 0
#define EMPTY 1

static trace_buffer buffer;
static sem_t full, empty;
static int slots[SLOTS];

static void* produce(void* unused) {
    trace_ring ring = trace_start(&buffer, 0);
    for (int round = 0; round < ROUNDS; ++round) {
        trace_wait(&ring, trace_semaphore(EMPTY), TRACE_AT_LEAST, 1, sem_wait(&empty));
        trace_get(&ring, trace_semaphore(EMPTY), 1);
        trace_write(&ring, round % SLOTS * sizeof(int), sizeof(int));
        slots[round % SLOTS] = round;
        trace_post(&ring, trace_semaphore(FULL), 1);
        sem_post(&full);
    }
    trace_exit(&ring);
    return unused;
}

static void free_slot(trace_ring* ring) {
    trace_post(ring, trace_semaphore(EMPTY), 1);
    sem_post(&empty);
}

static long consume(void) {
    trace_ring ring = trace_start(&buffer, 1);
    long sum = 0;
    for (int round = 0; round < ROUNDS; ++round) {
        trace_wait(&ring, trace_semaphore(FULL), TRACE_AT_LEAST, 1, sem_wait(&full));
        trace_get(&ring, trace_semaphore(FULL), 1);
#ifndef FIXED
        free_slot(&ring);
#endif
        trace_read(&ring, round % SLOTS * sizeof(int), sizeof(int));
        sum += slots[round % SLOTS];
#ifdef FIXED
        free_slot(&ring);
#endif
    }
    trace_exit(&ring);
    return sum;
}

int main(int count, char** arguments) {
    const char* const path = count > 1 ? arguments[1] : "run.bin";
    const char* const names[] = {"producer", "consumer"};
    const trace_options options = {
        .agents = 2,
        .records = RECORDS,
        .memory_bytes = sizeof slots,
        .names = names,
        .objects = TRACE_SEMAPHORE(FULL, 0, SLOTS) TRACE_SEMAPHORE(EMPTY, SLOTS, SLOTS),
        .wait_for_reader = WAIT_FOR_READER,
    };
    if (trace_open(&buffer, path, &options) != 0) {
        perror(path);
        return 1;
    }
    sem_init(&full, 0, 0);
    sem_init(&empty, 0, SLOTS);
    pthread_t producer;
    pthread_create(&producer, NULL, produce, NULL);
    printf("%ld\n", consume());
    pthread_join(producer, NULL);
    trace_close(&buffer);
    return 0;
}
