//! The top bytes of the Tensix instructions that the model gives an effect or a name.

macro_rules! opcodes {
    ($($name:ident = $code:literal,)*) => {
        $(pub const $name: u32 = $code;)*

        pub fn mnemonic(word: u32) -> &'static str {
            match word >> 24 {
                $($name => stringify!($name),)*
                _ => "Tensix instruction",
            }
        }

        /// Its label where it passes a wait, which is the likely cause of any race that it is in.
        pub fn unblocked_label(word: u32) -> &'static str {
            match word >> 24 {
                $($name => concat!(stringify!($name), ", not blocked by the SEMWAIT before it"),)*
                _ => mnemonic(word),
            }
        }
    };
}

opcodes! {
    NOP = 0x02,
    // The FPU.
    MOVD2A = 0x08, MOVDBGA2D = 0x09, MOVD2B = 0x0A, MOVB2A = 0x0B, ZEROACC = 0x10, ZEROSRC = 0x11,
    MOVA2D = 0x12, MOVB2D = 0x13,
    TRNSPSRCB = 0x16, SHIFTXA = 0x17, SHIFTXB = 0x18, MVMUL = 0x26, ELWMUL = 0x27,
    ELWADD = 0x28, DOTPV = 0x29, ELWSUB = 0x30, GMPOOL = 0x33, GAPOOL = 0x34, CLEARDVALID = 0x36,
    SETRWC = 0x37, INCRWC = 0x38,
    CONV3S1 = 0x22, CONV3S2 = 0x23, MPOOL3S1 = 0x24, APOOL3S1 = 0x25, MPOOL3S2 = 0x31,
    APOOL3S2 = 0x32, MFCONV3S1 = 0x3A,
    // The mover, the packer and the unpackers.
    XMOV = 0x40, PACR = 0x41, UNPACR = 0x42, UNPACR_NOP = 0x43, PACR_SETREG = 0x4A,
    SETDVALID = 0x57,
    // The Scalar Unit.
    SETDMAREG = 0x45, REG2FLOP = 0x48, LOADIND = 0x49, ADDDMAREG = 0x58, SUBDMAREG = 0x59,
    MULDMAREG = 0x5A, BITWOPDMAREG = 0x5B, SHIFTDMAREG = 0x5C, CMPDMAREG = 0x5D, ATINCGET = 0x61,
    ATINCGETPTR = 0x62, ATSWAP = 0x63, ATCAS = 0x64, STOREIND = 0x66, STOREREG = 0x67,
    LOADREG = 0x68, RSTDMA = 0x44, FLUSHDMA = 0x46, TBUFCMD = 0x4B, DMANOP = 0x60,
    // The SFPU.
    SFPLOAD = 0x70, SFPLOADI = 0x71, SFPSTORE = 0x72, SFPLUT = 0x73, SFPMULI = 0x74, SFPADDI = 0x75,
    SFPSETCC = 0x7B, SFPMAD = 0x84, SFPADD = 0x85, SFPMUL = 0x86, SFPPUSHC = 0x87, SFPPOPC = 0x88,
    SFPENCC = 0x8A, SFPCOMPC = 0x8B, SFPTRANSP = 0x8C, SFPSTOCHRND = 0x8E, SFPNOP = 0x8F,
    SFPCONFIG = 0x91, SFPSWAP = 0x92, SFPLOADMACRO = 0x93, SFPSHFT2 = 0x94, SFPLUTFP32 = 0x95,
    SFPLE = 0x96, SFPGT = 0x97, SFPMUL24 = 0x98,
    // The Sync Unit.
    ATGETM = 0xA0, ATRELM = 0xA1, STALLWAIT = 0xA2, SEMINIT = 0xA3, SEMPOST = 0xA4, SEMGET = 0xA5,
    SEMWAIT = 0xA6, STREAMWAIT = 0xA7,
    // The Configuration Unit.
    WRCFG = 0xB0, RDCFG = 0xB1, SETC16 = 0xB2, RMWCIB0 = 0xB3, RMWCIB1 = 0xB4,
    RMWCIB2 = 0xB5, RMWCIB3 = 0xB6, CFGSHIFTMASK = 0xB8,
}
