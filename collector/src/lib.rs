//! Turns kernels, dumps and other tools' files into traces.
