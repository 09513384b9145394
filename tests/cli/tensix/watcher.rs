//! A watcher log gives a diagnosis, and is never clean.

use crate::support::Scratch;

const IDLE: &str = "  GW,   W,   W,   W,   W  rmsg:H0D|bnt h_id:  0 smsg:DDDD";

fn log(dumps: &[&str]) -> String {
    let dump = |(number, state)| {
        format!(
            "-----\nDump #{number} at {number}.0s\n\
             Device 0 worker core(x= 0,y= 0) virtual(x=18,y=18): {state} \n\
             k_ids:  2|  1|  3|  3|  3\n\
             Device 0 worker core(x= 1,y= 0) virtual(x=19,y=18): {IDLE} \n\
             k_ids:  0|  0|  0|  0|  0\n\
             k_id[  1]: reader.cpp\nk_id[  2]: writer.cpp\nk_id[  3]: compute.cpp\n\
             Dump #{number} completed at {number}.1s\n"
        )
    };
    format!("At 0.5s starting\nLegend:\n{}", (1..).zip(dumps).map(dump).collect::<String>())
}

#[test]
fn the_furthest_upstream_core_comes_first() {
    let hung = "CWFW,CRBW,UABD,   D,   D  rmsg:H1G|BNT h_id:  1 smsg:GGGG cb[0](rcv 8!=ack 4)";
    let saved =
        format!("\u{feff}{}Dump #4 at 4.0s\nDevice 0 worker core(x= 0", log(&[IDLE, hung, hung]));
    (Scratch::new().write("w", saved.replace('\n', "\r\n")).run(&["w"]).exits(3))
        .prints("in dump #3 at 3.0s, nothing has moved since dump #2")
        .prints("tile (18,18): look here first: unpack core (TRISC0) in compute.cpp is past UABD")
        .prints("circular buffer 0 is unequal: 8 pages pushed, 4 popped")
        .prints("NCRISC in reader.cpp waits in cb_reserve_back")
        .prints("BRISC in writer.cpp waits in cb_wait_front");
}

#[test]
fn a_core_that_shows_done_may_have_a_stuck_thread() {
    let hung = "CWFW,   W,   W,   W,   D  rmsg:H1G|BNT h_id:  1 smsg:DDDG";
    let ran = Scratch::new().write("watcher.log", log(&[hung])).run(&["watcher.log"]).exits(3);
    ran.prints(
        "look here first: pack core (TRISC2) in compute.cpp has run its kernel, \
         but its Tensix thread",
    );
}

#[test]
fn a_quiet_log_is_not_clean_and_a_broken_one_is_refused() {
    let scratch = Scratch::new();
    scratch
        .write("quiet", log(&[IDLE]))
        .run(&["quiet"])
        .exits(3)
        .prints("no worker is running a kernel");
    scratch.write("broken", log(&["GW rmsg:"])).run(&["broken"]).refuses("line 5");
}
