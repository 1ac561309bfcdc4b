//! Python's pickle format, read as data.
//!
//! A pickle is a program that imports and calls things. Here an import is only its name, and a call
//! only a record that it was asked for, so nothing runs. Objects refer to each other by number, so
//! no depth or cycle can overflow the stack.

use std::collections::HashMap;
use std::io::{self, BufRead, Read};

use crate::limits::PICKLE_OBJECTS;
use crate::source::invalid;

pub(super) type Id = usize;

/// Longer than any import or storage key. A name is searched each time that it is used.
pub(super) const LONGEST_NAME: usize = 200;

pub(super) enum Object {
    Bool(bool),
    Int(i64),
    Text(String),
    /// A string that is not UTF-8, as those of Python 2 need not be.
    RawText(Vec<u8>),
    Bytes(Vec<u8>),
    /// `module.name`
    Import(String),
    /// A tuple, a list or a set.
    Sequence(Vec<Id>),
    /// Keys and values in turn.
    Dict(Vec<Id>),
    Call {
        function: Id,
        args: Id,
    },
    /// A reference to something outside the pickle.
    Persistent(Id),
    Other,
}

pub(super) struct Pickle {
    objects: Vec<Object>,
    states: HashMap<Id, Id>,
    pub(super) root: Id,
}

impl Pickle {
    /// Reads one pickle, and no byte after it.
    pub(super) fn read(reader: &mut dyn BufRead) -> io::Result<Self> {
        let mut machine = Machine {
            reader,
            objects: Vec::new(),
            states: HashMap::new(),
            stack: Vec::new(),
            marks: Vec::new(),
            memo: HashMap::new(),
            items: 0,
        };
        while machine.step()? {
            let Machine { objects, stack, marks, memo, items, .. } = &machine;
            if [objects.len(), stack.len(), marks.len(), memo.len(), *items]
                .iter()
                .any(|&count| count > PICKLE_OBJECTS)
            {
                return Err(invalid(format_args!(
                    "its pickle has more than {PICKLE_OBJECTS} objects"
                )));
            }
        }
        Ok(Self { root: machine.pop()?, objects: machine.objects, states: machine.states })
    }

    pub(super) fn ids(&self) -> std::ops::Range<Id> {
        0..self.objects.len()
    }

    pub(super) fn get(&self, id: Id) -> &Object {
        &self.objects[id]
    }

    /// What an object was given after it was made. For most classes, that is its attributes.
    pub(super) fn state(&self, id: Id) -> Option<Id> {
        self.states.get(&id).copied()
    }

    /// The name of the function that makes an object, and its arguments.
    pub(super) fn call(&self, id: Id) -> Option<(&str, &[Id])> {
        let Object::Call { function, args } = *self.get(id) else { return None };
        self.import(function).zip(self.sequence(args))
    }

    pub(super) fn sequence(&self, id: Id) -> Option<&[Id]> {
        if let Object::Sequence(items) = self.get(id) { Some(items) } else { None }
    }

    pub(super) fn text(&self, id: Id) -> Option<&str> {
        if let Object::Text(text) = self.get(id) { Some(text) } else { None }
    }

    pub(super) fn import(&self, id: Id) -> Option<&str> {
        if let Object::Import(name) = self.get(id) { Some(name) } else { None }
    }

    pub(super) fn count(&self, id: Id) -> Option<usize> {
        if let Object::Int(value) = *self.get(id) { value.try_into().ok() } else { None }
    }
}

struct Machine<'a> {
    reader: &'a mut dyn BufRead,
    objects: Vec<Object>,
    states: HashMap<Id, Id>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
    /// How many ids have gone from the stack into objects.
    items: usize,
}

impl Machine<'_> {
    /// Runs one opcode of protocols 1 to 5, and says whether there are more.
    fn step(&mut self) -> io::Result<bool> {
        let code = self.unsigned(1)? as u8;
        let made = match code {
            b'.' => return Ok(false),
            b'N' => Object::Other,
            0x88 | 0x89 => Object::Bool(code == 0x88),
            b'K' => Object::Int(self.unsigned(1)? as i64),
            b'M' => Object::Int(self.unsigned(2)? as i64),
            b'J' => Object::Int((self.unsigned(4)? as i32).into()),
            0x8a => long(&self.counted(1)?),
            0x8b => long(&self.counted(4)?),
            b'G' => self.unsigned(8).map(|_| Object::Other)?, // BINFLOAT
            b'U' | 0x8c => self.text(1)?,
            b'T' | b'X' => self.text(4)?,
            0x8d => self.text(8)?,
            b'C' => Object::Bytes(self.counted(1)?),
            b'B' => Object::Bytes(self.counted(4)?),
            0x8e | 0x96 => Object::Bytes(self.counted(8)?),
            b')' | b']' | 0x8f => Object::Sequence(Vec::new()),
            0x85..=0x87 => Object::Sequence(self.pop_many(usize::from(code - 0x84))?),
            b't' | b'l' | 0x91 => Object::Sequence(self.pop_to_mark()?),
            b'}' => Object::Dict(Vec::new()),
            b'd' => Object::Dict(self.pop_to_mark()?),
            b'I' | b'L' => {
                self.line()?.trim_end_matches('L').parse().map_or(Object::Other, Object::Int)
            }
            b'c' => import(&self.line()?, &self.line()?),
            0x93 => self.import_from_stack()?,
            b'R' | 0x81 => self.call()?, // REDUCE, NEWOBJ
            0x92 => self.pop_many(3).map(|_| Object::Other)?, // NEWOBJ_EX
            b'o' => self.pop_to_mark().map(|_| Object::Other)?, // OBJ
            b'Q' => Object::Persistent(self.pop()?),
            _ => return self.rearrange(code).map(|()| true),
        };
        self.stack.push(self.objects.len());
        self.objects.push(made);
        Ok(true)
    }

    /// Runs an opcode that makes no object.
    fn rearrange(&mut self, code: u8) -> io::Result<()> {
        match code {
            0x80 => drop(self.unsigned(1)?), // PROTO
            0x95 => drop(self.unsigned(8)?), // FRAME
            b'(' => self.marks.push(self.stack.len()),
            b'0' => drop(self.pop()?),
            b'b' => {
                let state = self.pop()?;
                self.states.insert(self.top()?, state);
            }
            b'1' => drop(self.pop_to_mark()?),
            b'2' => self.stack.push(self.top()?),
            b'q' | b'r' | 0x94 => {
                let key = if code == 0x94 {
                    self.memo.len() as u64
                } else {
                    self.unsigned(if code == b'q' { 1 } else { 4 })?
                };
                self.memo.insert(key, self.top()?);
            }
            b'h' | b'j' => {
                let key = self.unsigned(if code == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&key).ok_or_else(malformed)?);
            }
            b'a' | b'e' | 0x90 => {
                let (items, top) = (
                    if code == b'a' { self.pop_many(1)? } else { self.pop_to_mark()? },
                    self.top()?,
                );
                if let Object::Sequence(sequence) = &mut self.objects[top] {
                    sequence.extend(items);
                }
            }
            b's' | b'u' => {
                let (items, top) = (
                    if code == b's' { self.pop_many(2)? } else { self.pop_to_mark()? },
                    self.top()?,
                );
                match &mut self.objects[top] {
                    Object::Dict(dict) => dict.extend(items),
                    // Whatever is given items is a dictionary of some class.
                    other => *other = Object::Dict(items),
                }
            }
            _ => {
                return Err(invalid(format_args!("its pickle has the unknown opcode {code:#04x}")));
            }
        }
        Ok(())
    }

    fn call(&mut self) -> io::Result<Object> {
        let (args, function) = (self.pop()?, self.pop()?);
        let items =
            |id: Id| if let Object::Sequence(items) = &self.objects[id] { &items[..] } else { &[] };
        // Python 2 passed an ordered dictionary its items as a list of pairs.
        if matches!(&self.objects[function], Object::Import(name) if name == "collections.OrderedDict")
        {
            let pairs = items(args).first().map(|&list| items(list).to_vec()).unwrap_or_default();
            let dict = Object::Dict(
                pairs
                    .iter()
                    .filter_map(|&pair| <[Id; 2]>::try_from(items(pair)).ok())
                    .flatten()
                    .collect(),
            );
            // The list is used up, so that a short pickle cannot copy it over and over.
            if let Some(&list) = items(args).first() {
                self.objects[list] = Object::Other;
            }
            return Ok(dict);
        }
        Ok(Object::Call { function, args })
    }

    fn import_from_stack(&mut self) -> io::Result<Object> {
        let (name, module) = (self.pop()?, self.pop()?);
        match (&self.objects[module], &self.objects[name]) {
            (Object::Text(module), Object::Text(name)) => Ok(import(module, name)),
            _ => Err(malformed()),
        }
    }

    fn top(&self) -> io::Result<Id> {
        self.stack.last().copied().ok_or_else(malformed)
    }

    fn pop(&mut self) -> io::Result<Id> {
        self.stack.pop().ok_or_else(malformed)
    }

    fn pop_many(&mut self, count: usize) -> io::Result<Vec<Id>> {
        self.items += count;
        Ok(self.stack.split_off(self.stack.len().checked_sub(count).ok_or_else(malformed)?))
    }

    fn pop_to_mark(&mut self) -> io::Result<Vec<Id>> {
        let count = self.marks.pop().and_then(|mark| self.stack.len().checked_sub(mark));
        self.pop_many(count.ok_or_else(malformed)?)
    }

    fn unsigned(&mut self, size: usize) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.reader.read_exact(&mut bytes[..size])?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// Bytes that follow their own count, which takes `size` bytes.
    fn counted(&mut self, size: usize) -> io::Result<Vec<u8>> {
        let (len, mut bytes) = (self.unsigned(size)?, Vec::new());
        let found = self.reader.take(len).read_to_end(&mut bytes)?;
        if found as u64 == len { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    fn text(&mut self, size: usize) -> io::Result<Object> {
        Ok(String::from_utf8(self.counted(size)?)
            .map_or_else(|it| Object::RawText(it.into_bytes()), Object::Text))
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.reader.read_line(&mut line)?;
        line.pop().filter(|&end| end == '\n').ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(line)
    }
}

fn import(module: &str, name: &str) -> Object {
    Object::Import(format!("{module:.LONGEST_NAME$}.{name:.LONGEST_NAME$}"))
}

/// A little-endian integer of any length, in two's complement.
fn long(bytes: &[u8]) -> Object {
    let sign = bytes.last().map_or(0, |&top| i64::from(top as i8) >> 7);
    if bytes.len() > 8 {
        Object::Other
    } else {
        Object::Int(bytes.iter().rev().fold(sign, |value, &byte| value << 8 | i64::from(byte)))
    }
}

fn malformed() -> io::Error {
    invalid("its pickle is malformed")
}
