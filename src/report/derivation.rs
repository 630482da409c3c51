//! A derivation as text.

impl std::fmt::Display for crate::Derivation {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        writeln!(f, "{self:?}")
    }
}
