//! How a file's tensors are matched with a module's.

use sconce_core::DType;
use sconce_io::Budget;

/// The options of [`Module::load_weights`](crate::Module::load_weights).
///
/// By default the file must have exactly the module's names, and each tensor keeps the dtype that
/// it has in the module. A quantised tensor stays quantised, unless it is transposed, or goes to a
/// buffer or to a parameter that asks for gradients.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    prefix: String,
    renames: Vec<(Vec<String>, Vec<String>)>,
    ignored: Vec<Vec<String>>,
    transposed: Vec<Vec<String>>,
    pub(crate) ties: Vec<(String, String)>,
    pub(crate) floats: Floats,
    pub(crate) norms_in_f32: bool,
    pub(crate) dequantize: bool,
    pub(crate) allow_missing: bool,
    pub(crate) allow_unused: bool,
    pub(crate) budget: Budget,
}

/// Which dtype floats are loaded as.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Floats {
    #[default]
    AsInModule,
    AsStored,
    As(DType),
}

impl LoadOptions {
    /// Loads from the file's names under `prefix`, such as `bert`, and passes over the others.
    #[must_use]
    pub fn prefix(self, prefix: &str) -> Self {
        let prefix = prefix.trim_end_matches('.');
        Self {
            prefix: if prefix.is_empty() { String::new() } else { format!("{prefix}.") },
            ..self
        }
    }

    /// Reads `from`, one or more whole parts of a name in the file, as `to`: `gamma` as `weight`.
    /// An empty `from` puts `to` in front. Renames apply in order, after the prefix is taken off.
    #[must_use]
    pub fn rename(mut self, from: &str, to: &str) -> Self {
        self.renames.push((parts(from), parts(to)));
        self
    }

    /// Passes over each name that contains `part`, one or more whole parts such as `attn.bias`. Such a
    /// tensor is not loaded, and is neither missing nor unused. Names are matched after any renames.
    #[must_use]
    pub fn ignore(mut self, part: &str) -> Self {
        self.ignored.push(parts(part));
        self
    }

    /// Transposes each matrix whose name in the module contains `part`, as for
    /// [`ignore`](Self::ignore). GPT-2 stores its linear layers as `[inputs, outputs]`.
    #[must_use]
    pub fn transpose(mut self, part: &str) -> Self {
        self.transposed.push(parts(part));
        self
    }

    /// If the file lacks `name`, gives it the tensor `source`. The two then share one buffer, until
    /// either is changed. For weights that stay tied, clone one [`Param`](crate::Param) instead.
    #[must_use]
    pub fn tie(mut self, name: &str, source: &str) -> Self {
        self.ties.push((name.to_owned(), source.to_owned()));
        self
    }

    /// Loads floats as `dtype`, which must be a float's. Integers and bools keep the module's.
    #[must_use]
    pub fn dtype(self, dtype: DType) -> Self {
        Self { floats: Floats::As(dtype), ..self }
    }

    /// Loads each float tensor as the dtype that it has in the file.
    #[must_use]
    pub fn stored_dtypes(self) -> Self {
        Self { floats: Floats::AsStored, ..self }
    }

    /// Whether the tensors of the normalisation layers are loaded as `F32`, whatever the other floats
    /// are. Those layers then compute in `F32`, and give their input's dtype.
    #[must_use]
    pub fn norms_in_f32(self, norms_in_f32: bool) -> Self {
        Self { norms_in_f32, ..self }
    }

    /// Whether quantised tensors are loaded as floats. Without this, no dtype applies to them.
    #[must_use]
    pub fn dequantize(self, dequantize: bool) -> Self {
        Self { dequantize, ..self }
    }

    /// Whether the module may have tensors that the file lacks. They keep their values.
    #[must_use]
    pub fn allow_missing(self, allow_missing: bool) -> Self {
        Self { allow_missing, ..self }
    }

    /// Whether the file may have tensors that the module lacks.
    #[must_use]
    pub fn allow_unused(self, allow_unused: bool) -> Self {
        Self { allow_unused, ..self }
    }

    /// How much memory the load may take.
    #[must_use]
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    pub(crate) fn ignores(&self, name: &str) -> bool {
        contains_any(name, &self.ignored)
    }

    pub(crate) fn transposes(&self, name: &str) -> bool {
        contains_any(name, &self.transposed)
    }

    /// The module's name for a name in the file, unless that is outside the prefix.
    pub(crate) fn translate(&self, stored: &str) -> Option<String> {
        let name = stored.strip_prefix(&self.prefix)?.split('.').map(str::to_owned).collect();
        Some(
            self.renames
                .iter()
                .fold(name, |name: Vec<_>, (from, to)| replace(&name, from, to))
                .join("."),
        )
    }
}

fn parts(name: &str) -> Vec<String> {
    name.split('.').filter(|part| !part.is_empty()).map(str::to_owned).collect()
}

fn contains_any(name: &str, patterns: &[Vec<String>]) -> bool {
    let mut patterns = patterns.iter().filter(|pattern| !pattern.is_empty());
    patterns.any(|pattern| parts(name).windows(pattern.len()).any(|run| run == pattern))
}

fn replace(mut name: &[String], from: &[String], to: &[String]) -> Vec<String> {
    if from.is_empty() {
        return [to, name].concat();
    }
    let mut renamed = Vec::new();
    while !name.is_empty() {
        let (new, rest) = name.strip_prefix(from).map_or(name.split_at(1), |rest| (to, rest));
        renamed.extend_from_slice(new);
        name = rest;
    }
    renamed
}

#[cfg(test)]
mod tests {
    use super::LoadOptions;

    #[test]
    fn a_rename_replaces_whole_parts() {
        let table = [
            ("module", "", "module.module.fc.weight", "fc.weight"),
            ("", "model", "fc.weight", "model.fc.weight"),
            ("a.b.", "c", "a.b.ab.a.bb", "c.ab.a.bb"),
        ];
        for (from, to, stored, expected) in table {
            assert_eq!(
                LoadOptions::default().rename(from, to).translate(stored).unwrap(),
                expected
            );
        }
    }
}
