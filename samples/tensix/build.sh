#!/usr/bin/env bash
# Rebuilds the ELF files and launch files. It needs Debian's gcc-riscv64-unknown-elf.
set -euo pipefail
cd "$(dirname "$0")"
mkdir -p elf

parts=(unpack math pack)
flags=(-march=rv32im -mabi=ilp32 -Os -g1 -Wall -Werror -nostdlib -ffile-prefix-map="$PWD"=. '-Wl,-N,--no-warn-rwx-segments')

for source in *.c; do
  for fixed in 0 1; do
    name=${source%.c}
    ((fixed)) && name+=.fixed
    for trisc in 0 1 2; do
      riscv64-unknown-elf-gcc "${flags[@]}" -ffunction-sections -Wl,--gc-sections -DFIXED=$fixed -DPART="${parts[trisc]}" \
        -Wl,-Ttext="0x$((trisc + 1))0000" "$source" -o "elf/$name.trisc$trisc.elf"
      riscv64-unknown-elf-strip --strip-all --keep-section='.debug_*' "elf/$name.trisc$trisc.elf"
      chmod -x "elf/$name.trisc$trisc.elf"
    done
    cat >"$name.launch.json" <<JSON
{
  "arch": "wormhole",
  "programs": {
    "trisc0": "elf/$name.trisc0.elf",
    "trisc1": "elf/$name.trisc1.elf",
    "trisc2": "elf/$name.trisc2.elf"
  },
  "semaphores": [{"index": 0, "max": 1}, {"index": 1, "max": 2}, {"index": 2, "max": 1}]
}
JSON
  done
done

riscv64-unknown-elf-gcc "${flags[@]}" -g2 -Wl,-Ttext=0x7000,-Tdata=0xFFB00000 firmware/brisc.c -o firmware/brisc.elf
chmod -x firmware/brisc.elf
