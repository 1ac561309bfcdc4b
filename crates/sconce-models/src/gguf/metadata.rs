//! Reading a GGUF file's keys as the types that they should have.

use sconce::Result;
use sconce::io::{GgufValue, Weights};

use crate::files::damaged;

#[derive(Clone, Copy)]
pub(crate) struct Metadata<'a>(pub(crate) &'a Weights);

impl Metadata<'_> {
    /// What `read` makes of the value of `key`, if that is there. It must make something.
    pub(crate) fn get<T>(
        self,
        key: &str,
        read: impl FnOnce(&GgufValue) -> Option<T>,
    ) -> Result<Option<T>> {
        let typed = |value| {
            read(&value)
                .ok_or_else(|| self.damaged(format!("its {key} has the wrong type or range")))
        };
        self.0.gguf_value(key)?.map(typed).transpose()
    }

    pub(crate) fn need<T>(
        self,
        key: &str,
        read: impl FnOnce(&GgufValue) -> Option<T>,
    ) -> Result<T> {
        self.get(key, read)?.ok_or_else(|| self.damaged(format!("it lacks {key}")))
    }

    pub(crate) fn damaged(self, cause: String) -> sconce::Error {
        damaged(self.0.origin().as_ref(), cause)
    }
}

pub(crate) fn text(value: &GgufValue) -> Option<String> {
    value.as_str().map(str::to_owned)
}

pub(crate) fn count(value: &GgufValue) -> Option<u32> {
    value.as_i64()?.try_into().ok()
}

/// Reads an array by what reads an item.
pub(crate) fn each<T>(
    item: impl Fn(&GgufValue) -> Option<T>,
) -> impl Fn(&GgufValue) -> Option<Vec<T>> {
    move |value| value.as_array()?.iter().map(&item).collect()
}
