// What the programs of streams.py have in common.
#include "portable.h"
#include <string.h>

static API(Stream_t) streams[STREAMS];
static API(Event_t) events[EVENTS + 1];
static unsigned *buffer;

static unsigned *part(int number) { return buffer + number * PART_BYTES / 4; }

__global__ void transform(const unsigned *from, unsigned *to, unsigned salt) {
  int index = BLOCK * 128 + THREAD;
  to[index] = mix(from[index] + index + 256 * salt);
}

__global__ void bump(unsigned *to) { ADD(to + THREAD, 1u, ORDER(RELAXED), SCOPE_device); }

// A run with no launch is incomplete, so this makes one.
static void set_up() {
  buffer = filled(PARTS * PART_BYTES, 0);
  for (int number = 1; number < PARTS; number++)
    transform<<<2, 128>>>(part(0), part(number), 100 + number);
  for (int number = 1; number < STREAMS; number++)
    CHECK(API(StreamCreateWithFlags)(&streams[number], /* non-blocking */ number > 2));
  for (auto &event : events) CHECK(API(EventCreate)(&event));
  CHECK(API(DeviceSynchronize)());
}

static void at_once(void calls()) {
  set_up();
  calls();
  CHECK(API(DeviceSynchronize)());
}

// Every stream and event joins the capture before the calls, which orders none of them.
static void as_graph(void calls()) {
  API(Graph_t) graph;
  API(GraphExec_t) runnable;
  set_up();
  CHECK(API(StreamBeginCapture)(streams[1], API(StreamCaptureModeGlobal)));
  for (auto &event : events) CHECK(API(EventRecord)(event, streams[1]));
  for (int number = 2; number < STREAMS; number++)
    CHECK(API(StreamWaitEvent)(streams[number], events[EVENTS], 0));
  calls();
  for (int number = 2; number < STREAMS; number++) {
    CHECK(API(EventRecord)(events[EVENTS], streams[number]));
    CHECK(API(StreamWaitEvent)(streams[1], events[EVENTS], 0));
  }
  CHECK(API(StreamEndCapture)(streams[1], &graph));
  CHECK(API(GraphInstantiateWithFlags)(&runnable, graph, 0));
  CHECK(API(GraphLaunch)(runnable, streams[1]));
  CHECK(API(DeviceSynchronize)());
}
