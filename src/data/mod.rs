//! Files in, columns out.
