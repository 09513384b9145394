//! Runs a table of instructions, their inputs and their results.
//!
//! ```text
//! [gfx942 gfx1100]                               # The targets of the rows below
//! s_add_u32 s2, s(-1), s(3) => 2 scc=1
//! v_lshlrev_b64 v[2:3], v(4), vv(3) => 48
//! ```
//!
//! - `s(X)` and `v(X)` stand for a register that holds X, and `ss(X)` and `vv(X)` for a pair.
//! - A number with a point, `inf` or `nan` is a float as wide as its register. With `h` after it,
//!   it is an `f16`. `HIGH:LOW` packs two halves. A result of `?` must be unknown.
//! - A bare result is that of the last instruction's first operand. Every lane must have it.
//! - A scalar row runs with SCC clear and set. Unless it gives `scc=`, it must leave SCC alone.

use trace_device::float::f32_to_f16;

use crate::harness::{GFX90A, GFX900, GFX942, GFX950, GFX1030, GFX1100, GFX1201};
use crate::harness::{GFX1250, Target};

fn target(name: &str) -> Target {
    let targets = [GFX900, GFX90A, GFX942, GFX950, GFX1030, GFX1100, GFX1201, GFX1250];
    let processor = name.trim_end_matches("/wave64");
    let target = targets.into_iter().find(|target| target.name == processor).unwrap();
    if processor == name { target } else { target.wave64() }
}

/// The bits of a number in a register of `words` words.
fn bits(number: &str, words: usize) -> u64 {
    if let Some((high, low)) = number.split_once(':') {
        return bits(high, 1) << 16 | bits(low, 1) & 0xffff;
    }
    if let Some(digits) = number.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).unwrap();
    }
    if let Some(half) = number.strip_suffix('h') {
        return f32_to_f16(half.parse().unwrap()).into();
    }
    match number.parse::<i64>() {
        Ok(integer) => integer as u64,
        Err(_) if words == 2 => number.parse::<f64>().unwrap().to_bits(),
        Err(_) => number.parse::<f32>().unwrap().to_bits().into(),
    }
}

/// Puts each input in registers of its own, from number 20 on, before the code.
fn with_inputs(code: &str) -> String {
    let mut code = code.to_string();
    let mut moves = String::new();
    let mut next = 20;
    for opening in ["vv(", "ss(", "v(", "s("] {
        let file = &opening[..1];
        let words = opening.len() - 1;
        while let Some(start) = code.find(opening) {
            let end = start + code[start..].find(')').unwrap();
            let value = bits(&code[start + opening.len()..end], words);
            for word in 0..words {
                let part = (value >> (32 * word)) as u32;
                moves += &format!("{file}_mov_b32 {file}{}, {part:#x} | ", next + word);
            }
            let name = match words {
                1 => format!("{file}{next}"),
                _ => format!("{file}[{next}:{}]", next + 1),
            };
            code.replace_range(start..=end, &name);
            next += 2;
        }
    }
    moves + &code
}

/// The 32-bit registers of an operand, lowest first.
fn words(operand: &str) -> Vec<String> {
    if let Some((file, range)) = operand.trim_end_matches(']').split_once('[') {
        return range.split(':').map(|number| format!("{file}{number}")).collect();
    }
    match operand {
        "vcc" | "exec" => vec![format!("{operand}_lo"), format!("{operand}_hi")],
        _ => vec![operand.into()],
    }
}

fn last_instruction(code: &str) -> &str {
    code.rsplit(" | ").next().unwrap()
}

/// Each 32-bit register that a row names, and what it must hold.
fn expectations(code: &str, results: &str) -> Vec<(String, Option<u32>)> {
    let destination = last_instruction(code).split([' ', ',']).nth(1).unwrap_or_default();
    let mut expected = Vec::new();
    for result in results.split_whitespace() {
        let (operand, number) = result.split_once('=').unwrap_or((destination, result));
        let registers = words(operand);
        let value = (number != "?").then(|| bits(number, registers.len()));
        for (index, register) in registers.into_iter().enumerate() {
            expected.push((register, value.map(|value| (value >> (32 * index)) as u32)));
        }
    }
    expected
}

fn check_row(target: Target, row: &str) -> Result<(), String> {
    let (code, results) = row.split_once(" => ").unwrap();
    let is_scalar = last_instruction(code).starts_with("s_");
    for scc in 0..=u32::from(is_scalar) {
        let mut expected = expectations(code, results);
        if is_scalar && !results.contains("scc=") {
            expected.push(("scc".into(), Some(scc)));
        }
        let code = format!("s_cmp_eq_u32 {scc}, 1 | {}", with_inputs(code));
        for (register, value) in expected {
            let found = target.values(1, &code, &register)?;
            if found != value.map(|value| vec![value; target.lanes as usize]) {
                let found = found.map(|lanes| lanes[0]);
                return Err(format!("lane 0 has {found:x?} in {register}, for {value:x?}"));
            }
        }
    }
    Ok(())
}

/// Runs every row, and names all that fail.
#[track_caller]
pub fn check(table: &str) {
    let lines = table.lines().map(|line| line.split('#').next().unwrap().trim());
    let mut targets = Vec::new();
    let mut failures = Vec::new();
    for line in lines.filter(|line| !line.is_empty()) {
        if let Some(names) = line.strip_prefix('[') {
            targets = names.trim_end_matches(']').split(' ').map(target).collect();
            continue;
        }
        assert!(!targets.is_empty(), "no target for {line}");
        for &target in &targets {
            if let Err(why) = check_row(target, line) {
                failures.push(format!("{}: {line}: {why}", target.name));
            }
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}
