//! Runs a program confined by the kernel.
