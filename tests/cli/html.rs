//! What the page holds. `tests/viewers` opens it in a browser.

use std::fs;

use crate::support::{Scratch, sample};

const MOST_BYTES: usize = 5_000_000;

fn page(input: &str) -> String {
    Scratch::new().write("run", input).run(&["run", "--format", "html"]).exits(1).stdout
}

#[test]
fn every_sample_finding_has_a_picture_with_its_first_place() {
    let scratch = Scratch::new();
    for folder in fs::read_dir(sample("traces"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|it| it.is_dir())
    {
        let folder = folder.to_str().unwrap();
        let page = scratch.run(&[folder, "--format", "html", "--warn", "missing-fence"]).stdout;
        assert!(page.contains("<article class=\"finding"));
        for finding in page.split("<article class=\"finding").skip(1) {
            let lanes = finding
                .split_once("<figure class=\"lanes")
                .unwrap_or_else(|| panic!("{finding}"))
                .1;
            assert!(lanes.split("</svg>").next().unwrap().contains(">1</text></g>"), "{finding}");
        }
    }
}

#[test]
fn the_page_does_not_grow_with_the_trace() {
    let drift = |rounds: usize| {
        page(&format!(
            "agent a,b\nsemaphore s max=2\nrepeat {rounds}\n\
             a wait s room=1\na post s\nb wait s\nb get s\nend\na post s"
        ))
    };
    let short = drift(1000);
    let long = drift(40_000);
    assert!(long.contains("ends at 1") && long.contains("80,001 changes"));
    assert!(long.len() < short.len() + 10_000, "{} and {}", short.len(), long.len());
}

#[test]
fn a_full_page_says_what_it_leaves_out() {
    let scratch = Scratch::new();
    let name = "<".repeat(600);
    let trace = format!(
        "agent a,b name=\"{name}\"\nmemory m name=\"{name}\"\nsite s \"{name}\"\n\
         a write m 0..4 at=s\nb read m 0..4 at=s"
    );
    (0..400).for_each(|number| _ = scratch.write(&format!("runs/{number}.trace.txt"), &trace));
    let page =
        scratch.run(&["runs", "--format", "html"]).exits(1).prints("The page is full").stdout;
    assert!(page.len() < MOST_BYTES && !page.contains("<<"), "{}", page.len());
}

#[test]
fn a_kernel_s_page_has_its_missing_edge_and_its_stalls() {
    let ran = Scratch::with_kernel().run(&["gemm.amdgcn", "--format", "html"]).exits(1);
    ran.prints("class=\"missing directed\"").prints("class=\"band\"").prints("in modelled cycles");
}
