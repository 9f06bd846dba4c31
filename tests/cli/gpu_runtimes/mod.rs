//! CUDA and HIP.
