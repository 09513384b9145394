//! The kernels of an `.amdgpu_metadata` block. It reads the YAML that LLVM prints, by indentation.

#[derive(Clone, Debug, Default)]
pub struct KernelInfo {
    pub name: String,
    pub arguments: Vec<ArgumentInfo>,
    pub max_threads: Option<u32>,
    pub required_block: Vec<u32>,
    pub lanes: Option<u32>,
}

#[derive(Clone, Debug, Default)]
pub struct ArgumentInfo {
    pub name: String,
    pub offset: u32,
    pub bytes: u32,
    /// Such as `global_buffer`, `by_value` or `hidden_group_size_x`.
    pub kind: String,
}

pub(super) fn parse(lines: &[&str]) -> Vec<KernelInfo> {
    let mut kernels: Vec<KernelInfo> = Vec::new();
    let mut in_kernels = false;
    let mut kernel_indent = None;
    let mut list = "";
    for line in lines {
        let entry = line.trim_start_matches([' ', '\t', '-']).trim_end();
        let prefix = &line[..line.len() - line.trim_start_matches([' ', '\t', '-']).len()];
        let (key, value) =
            entry.split_once(':').map_or(("", entry), |(key, value)| (key, value.trim()));
        if key.starts_with("amdhsa.") {
            in_kernels = key == "amdhsa.kernels";
            continue;
        } else if !in_kernels || entry.is_empty() {
            continue;
        }
        let of_kernel =
            prefix.len() == *kernel_indent.get_or_insert(prefix.len()) && !key.is_empty();
        if of_kernel && prefix.contains('-') {
            kernels.push(KernelInfo::default());
        }
        let Some(kernel) = kernels.last_mut() else { continue };
        let value = value.trim_matches(['\'', '"']);
        if of_kernel {
            list = key;
            kernel.set(key, value);
        } else if list == ".reqd_workgroup_size" {
            kernel.required_block.extend(value.parse::<u32>());
        } else if list == ".args" {
            kernel.arguments.extend(prefix.contains('-').then(ArgumentInfo::default));
            kernel.arguments.last_mut().into_iter().for_each(|argument| argument.set(key, value));
        }
    }
    kernels
}

impl KernelInfo {
    fn set(&mut self, key: &str, value: &str) {
        match key {
            ".name" => self.name = value.into(),
            ".max_flat_workgroup_size" => self.max_threads = value.parse().ok(),
            ".wavefront_size" => self.lanes = value.parse().ok(),
            _ => {}
        }
    }
}

impl ArgumentInfo {
    fn set(&mut self, key: &str, value: &str) {
        match key {
            ".name" => self.name = value.into(),
            ".offset" => self.offset = value.parse().unwrap_or(0),
            ".size" => self.bytes = value.parse().unwrap_or(0),
            ".value_kind" => self.kind = value.into(),
            _ => {}
        }
    }
}
