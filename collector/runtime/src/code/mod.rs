//! Finds the code that a simulator can run in what a program loads: PTX, a fatbin, a cubin with
//! line information, or HIP's bundle of code objects.
//!
//! Only the wrapper of a fatbin is documented. The rest is as nvcc 13 writes it, and whatever is
//! not recognised is refused.

pub(crate) mod amd;
mod fatbin;
mod image;
mod lines;
mod link;

use object::{Object, ObjectSection};

pub(crate) use self::image::{Image, read_image};
use self::link::link;
use crate::Target;

const REBUILD: &str = "rebuild it with PTX, as `nvcc -arch=sm_90 -cudart shared -lineinfo` does";

/// PTX, with what its `.target` says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Ptx {
    pub text: String,
    /// Such as 90.
    pub capability: u32,
    /// `a` if it runs only on that architecture, and `f` if only in its family.
    suffix: Option<char>,
    /// It was found in a cubin, so it has lost some of its source lines.
    is_from_cubin: bool,
}

impl Ptx {
    fn new(text: String, is_from_cubin: bool) -> Option<Self> {
        let line = text.lines().find_map(|line| line.trim_start().strip_prefix(".target"))?;
        let name = line
            .split(|it: char| it == ',' || it.is_whitespace())
            .find_map(|it| it.strip_prefix("sm_"))?;
        let capability = name.trim_end_matches(['a', 'f']).parse().ok()?;
        let suffix = name.chars().last().filter(char::is_ascii_alphabetic);
        Some(Self { text, capability, suffix, is_from_cubin })
    }

    /// A cubin that was built with `-lineinfo` holds its PTX, with a zero for each line's end.
    fn of_cubin(cubin: &[u8]) -> Option<Self> {
        let file = object::File::parse(cubin).ok()?;
        let is_text =
            |it: &object::Section| it.name().is_ok_and(|it| it.starts_with(".nv_debug_ptx_txt"));
        let text = |it: object::Section| {
            Some(String::from_utf8_lossy(it.data().ok()?).replace('\0', "\n"))
        };
        let texts: Vec<_> = file.sections().filter(is_text).filter_map(text).collect();
        let section = |name| file.section_by_name(name)?.data().ok();
        let with_lines = || {
            let [only] = &texts[..] else { return None };
            lines::restore(only, section(".nv_debug_line_sass")?, section(".debug_line")?)
        };
        Self::new(with_lines().unwrap_or_else(|| link(&texts)), true)
    }

    fn runs_on(&self, capability: u32) -> bool {
        match self.suffix {
            Some('a') => capability == self.capability,
            Some(_) => capability / 10 == self.capability / 10 && capability >= self.capability,
            None => capability >= self.capability,
        }
    }
}

/// All the PTX in one of NVIDIA's images.
fn all_ptx(image: &[u8]) -> Result<Vec<Ptx>, String> {
    if image.starts_with(&fatbin::MAGIC) {
        fatbin::all_ptx(image)
    } else if image.starts_with(image::ELF_MAGIC) {
        Ok(Vec::from_iter(Ptx::of_cubin(image)))
    } else {
        let ptx = Ptx::new(String::from_utf8_lossy(image).trim_end_matches('\0').into(), false);
        Ok(vec![ptx.ok_or("a module is neither PTX, a cubin nor a fatbin")?])
    }
}

/// The PTX that `device` would run, or why there is none. Unless the user has `stated` that
/// device, PTX for another will do.
pub(crate) fn choose_ptx(image: &Image, device: Option<u32>, stated: bool) -> Result<Ptx, String> {
    let choose = |part: &Vec<u8>| {
        let all = all_ptx(part)?;
        let fits = |ptx: &Ptx| device.is_none_or(|device| ptx.runs_on(device));
        let newest = all.iter().map(|it| it.capability).max().map(Target::Nvidia);
        let usable = all.into_iter().filter(|ptx| fits(ptx) || !stated);
        let rank = |it: &Ptx| (fits(it), it.capability, it.suffix.is_some(), !it.is_from_cubin);
        match (usable.max_by_key(rank), newest) {
            (None, Some(newest)) => Err(format!(
                "a module has no PTX for the device that `--arch` names; \
                 give `--arch {newest}`, or {REBUILD}"
            )),
            (chosen, _) => Ok(chosen),
        }
    };
    let parts = image.parts.iter().map(choose).collect::<Result<Vec<_>, _>>()?;
    let mut parts: Vec<Ptx> = parts.into_iter().flatten().collect();
    parts.sort_by_key(|ptx| std::cmp::Reverse(ptx.capability));
    let texts: Vec<_> = parts.iter_mut().map(|ptx| std::mem::take(&mut ptx.text)).collect();
    let none = || format!("a module has only machine code, with no line information; {REBUILD}");
    Ok(Ptx { text: link(&texts), ..parts.into_iter().next().ok_or_else(none)? })
}

#[cfg(test)]
mod tests {
    use super::fatbin::tests::container;
    use super::*;

    fn text(target: &str) -> String {
        format!(".version 8.8\n.target {target}, debug\n")
    }

    #[test]
    fn the_newest_ptx_that_the_device_runs_is_taken() {
        let entries =
            ["sm_80", "sm_90a", "sm_100f"].map(|target| (1, 0, text(target).into_bytes()));
        let image = Image { parts: vec![container(&entries)] };
        let chosen = |device, stated| choose_ptx(&image, device, stated).map(|it| it.capability);
        assert_eq!(
            [80, 89, 90, 103, 120].map(|it| chosen(Some(it), true).unwrap()),
            [80, 80, 90, 100, 80]
        );
        assert_eq!([chosen(None, false), chosen(Some(75), false)], [Ok(100), Ok(100)]);
        assert!(chosen(Some(75), true).unwrap_err().contains("--arch sm_100"));
    }

    #[test]
    fn machine_code_alone_says_how_to_rebuild() {
        let image = Image { parts: vec![container(&[(2, 0, b"\x7fELF".into())])] };
        assert!(choose_ptx(&image, None, false).unwrap_err().contains("-lineinfo"));
    }
}
