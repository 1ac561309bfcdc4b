//! Finding and naming the tensors in a pickle.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io;

use super::arrays;
use super::pickle::{Id, Object, Pickle};
use super::tensors::{self, Found};
use crate::limits::{HEADER_BYTES, NESTING, PICKLE_ENTRIES};
use crate::source::invalid;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    /// Tensors at the root or in nested dictionaries, where a `state_dict` has them.
    Dictionaries,
    /// NumPy's arrays too, and whatever is in lists, tuples and objects.
    Everything,
}

/// Each tensor within `reach`, under the keys, positions and attributes that lead to it, joined
/// with dots.
pub(super) fn find(pickle: &Pickle, reach: Reach) -> io::Result<Vec<(String, Found<'_>)>> {
    let mut search =
        Search { pickle, reach, found: Vec::new(), open: Vec::new(), visits: 0, name_bytes: 0 };
    search.visit(pickle.root, "")?;
    Ok(search.found)
}

type Child<'a> = (Option<Cow<'a, str>>, Id);

struct Search<'a> {
    pickle: &'a Pickle,
    reach: Reach,
    found: Vec<(String, Found<'a>)>,
    /// The containers that lead to the object in hand.
    open: Vec<Id>,
    // Containers that share their values can come to far more than the pickle's size.
    visits: usize,
    name_bytes: u64,
}

impl<'a> Search<'a> {
    fn visit(&mut self, id: Id, name: &str) -> io::Result<()> {
        let array = || arrays::parse(self.pickle, id).filter(|_| self.reach == Reach::Everything);
        if let Some(found) = tensors::parse(self.pickle, id).or_else(array) {
            self.found.push((name.to_owned(), found));
            return Ok(());
        }
        let children = if self.open.contains(&id) { Vec::new() } else { self.children(id)? };
        if !children.is_empty() && self.open.len() == NESTING {
            return Err(invalid(format_args!("its containers go more than {NESTING} deep")));
        }
        self.open.push(id);
        let dot = if self.open.len() > 1 { "." } else { "" };
        for (key, value) in children {
            let Some(key) = key else { continue };
            let name = format!("{name}{dot}{key}");
            self.count(0, name.len())?;
            self.visit(value, &name)?;
        }
        self.open.pop();
        Ok(())
    }

    fn count(&mut self, visits: usize, name_bytes: usize) -> io::Result<()> {
        self.visits += visits;
        self.name_bytes += name_bytes as u64;
        if self.visits > PICKLE_ENTRIES || self.name_bytes > HEADER_BYTES {
            return Err(invalid(format_args!(
                "its containers come to more than {PICKLE_ENTRIES} entries or {HEADER_BYTES} bytes of names"
            )));
        }
        Ok(())
    }

    fn children(&mut self, id: Id) -> io::Result<Vec<Child<'a>>> {
        let pickle = self.pickle;
        match (pickle.get(id), pickle.call(id)) {
            (Object::Dict(_), _) => self.items(id),
            _ if self.reach == Reach::Dictionaries => Ok(Vec::new()),
            // TorchScript wraps its lists and dictionaries.
            (_, Some((function, &[wrapped, ..]))) if function.starts_with("torch.jit._pickle.") => {
                self.items(wrapped)
            }
            (_, Some((class, _))) if class.starts_with("__torch__.") => {
                let mut items =
                    pickle.state(id).map_or(Ok(Vec::new()), |state| self.items(state))?;
                // A name there cannot have a dot, so tch writes a bar for it.
                for key in items.iter_mut().filter_map(|(key, _)| key.as_mut()) {
                    *key = key.replace('|', ".").into();
                }
                Ok(items)
            }
            _ => match pickle.state(id) {
                Some(state) => self.attributes(state),
                None => self.items(id),
            },
        }
    }

    /// What a dictionary has by key, or a sequence by position.
    fn items(&mut self, id: Id) -> io::Result<Vec<Child<'a>>> {
        let pickle = self.pickle;
        let key = |id| match pickle.get(id) {
            Object::Text(key) => Some(key.into()),
            Object::RawText(key) => Some(String::from_utf8_lossy(key)),
            Object::Int(key) => Some(key.to_string().into()),
            _ => None,
        };
        let mut items = Vec::new();
        match pickle.get(id) {
            Object::Dict(pairs) => {
                for &[name, value] in pairs.as_chunks().0 {
                    let name = key(name);
                    self.count(1, name.as_deref().map_or(0, str::len))?;
                    items.push((name, value));
                }
            }
            Object::Sequence(values) => {
                self.count(values.len(), 0)?;
                items.extend(
                    values
                        .iter()
                        .enumerate()
                        .map(|(at, &value)| (Some(at.to_string().into()), value)),
                );
            }
            _ => {}
        }
        Ok(items)
    }

    /// An object's attributes or, for a `torch.nn.Module`, what its `state_dict` would have.
    fn attributes(&mut self, state: Id) -> io::Result<Vec<Child<'a>>> {
        let (pickle, attributes) = (self.pickle, self.items(state)?);
        let get = |name| attributes.iter().find(|it| it.0.as_deref() == Some(name)).map(|it| it.1);
        let [Some(parameters), Some(buffers), Some(modules)] =
            ["_parameters", "_buffers", "_modules"].map(get)
        else {
            return Ok(attributes);
        };
        let mut unsaved = HashSet::new();
        if let Some(set) = get("_non_persistent_buffers_set") {
            // Before protocol 4, a set is a call on a list.
            let list =
                pickle.call(set).and_then(|(_, args)| args.first()).map_or(set, |&list| list);
            for (_, name) in self.items(list)? {
                self.count(0, pickle.text(name).map_or(0, str::len))?;
                unsaved.extend(pickle.text(name));
            }
        }
        let mut members = self.items(buffers)?;
        members.retain(|(name, _)| name.as_deref().is_none_or(|name| !unsaved.contains(name)));
        members.extend(self.items(parameters)?);
        members.extend(self.items(modules)?);
        Ok(members)
    }
}
