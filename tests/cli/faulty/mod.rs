//! Faulty drivers.
