//! For a wrapper that changes a few methods of one of DataFusion's wide traits.

/// Implements each method by calling the one of the same name on a field.
macro_rules! delegate {
    (to self.$field:tt; $(fn $name:ident(&self $(, $arg:ident: $type:ty)*) -> $result:ty;)*) => {
        $(fn $name(&self $(, $arg: $type)*) -> $result {
            self.$field.$name($($arg),*)
        })*
    };
}
pub(crate) use delegate;
