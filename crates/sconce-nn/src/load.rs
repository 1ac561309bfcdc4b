//! Loading a file's tensors into a module: all of them, or none.

use std::collections::{BTreeMap, HashMap, HashSet};

use sconce_core::{Backend, DType, Device, Error, ErrorKind, QuantizedTensor, Result};
use sconce_io::Weights;

use crate::member::{Member, State};
use crate::options::Floats;
use crate::prefix_hint::prefix_hint;
use crate::slot::Description;
use crate::warning::warn;
use crate::{LoadOptions, checkpoint, training_format};

/// What a load left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoadReport {
    /// The module's names for the tensors that the file lacks.
    pub missing: Vec<String>,
    /// The file's names for the tensors that the module lacks.
    pub unused: Vec<String>,
    /// The file's names for tensors that are tied in the module, but differ in the file: the one that
    /// was loaded, and one that was not. The load also warns of these.
    pub conflicting: Vec<(String, String)>,
}

pub(crate) fn load<B: Backend>(
    members: &[Member<B>],
    weights: &Weights,
    options: &LoadOptions,
) -> Result<LoadReport> {
    checkpoint::check_version(weights, checkpoint::VERSION_KEY, &checkpoint::VERSIONS)?;
    let Matches { sources, twins, mut report } = match_names(members, weights, options)?;
    check_complete(&report, sources.iter().all(Option::is_none), weights, options)?;

    // Slots that take the same tensor share one copy of it.
    let (mut wanted, mut positions, mut targets) = (Vec::new(), HashMap::new(), Vec::new());
    for (member, stored) in
        members.iter().zip(sources).filter_map(|(member, stored)| Some((member, stored?)))
    {
        let (dtype, device) = destination(member, weights, stored, options)?;
        let key = (stored, dtype, device.to_string(), is_transposed(member, options));
        let position = *positions.entry(key).or_insert(wanted.len());
        wanted.extend((position == wanted.len()).then_some((stored, dtype, device)));
        targets.push((member.slot(), position));
    }
    let mut tensors = weights.get_all_or_blocks(&wanted, options.budget)?;
    for (_, position) in positions.into_iter().filter(|((.., transposed), _)| *transposed) {
        tensors[position] = tensors[position].take().transpose(0, 1)?.contiguous()?;
    }
    for (slot, position) in targets {
        let ((stored, dtype, _), tensor) = (&wanted[position], tensors[position].clone());
        match weights.block_format(stored).filter(|_| dtype.is_none()) {
            Some(format) => slot.set_quantized(QuantizedTensor::from_blocks(tensor, format)?)?,
            None => slot.set(tensor)?,
        }
    }
    for (loaded, other) in twins {
        // One that cannot be read is left out just the same.
        if !weights.are_equal(loaded, other).unwrap_or(false) {
            let origin = weights.origin();
            warn(
                "sconce::loading",
                format_args!(
                    "{loaded:?} and {other:?} are tied in the module, but differ in {origin:?}: only the first was loaded"
                ),
            );
            report.conflicting.push((loaded.to_owned(), other.to_owned()));
        }
    }
    Ok(report)
}

/// As [`Weights::bytes_needed`] counts: every tensor, and one more copy of the largest.
pub(crate) fn bytes_needed<B: Backend>(members: &[Member<B>]) -> u64 {
    let bytes = |Description { shape, dtype, .. }| {
        (shape.iter().product::<usize>() as u64).saturating_mul(dtype.size() as u64)
    };
    let sizes = members.iter().map(|member| match member.slot().quantized() {
        Some(weight) => weight.blocks().numel() as u64,
        None => bytes(member.slot().describe()),
    });
    sizes.clone().chain(sizes.max()).fold(0, u64::saturating_add)
}

struct Matches<'a> {
    /// The file's name for each member, where it has one.
    sources: Vec<Option<&'a str>>,
    /// A member's source, and another of its names that the file has.
    twins: Vec<(&'a str, &'a str)>,
    report: LoadReport,
}

fn match_names<'a, B: Backend>(
    members: &[Member<B>],
    weights: &'a Weights,
    options: &LoadOptions,
) -> Result<Matches<'a>> {
    let mut offered = BTreeMap::new();
    let names = weights.names().filter(|name| !training_format::is_state(weights, name));
    let names = names.filter_map(|stored| Some((options.translate(stored)?, stored)));
    let names = names.filter(|(name, _)| !options.ignores(name));
    let (incidental, main): (Vec<_>, Vec<_>) = names.partition(|it| weights.is_incidental(it.1));
    for (name, stored) in main {
        if let Some(other) = offered.insert(name, stored) {
            let message =
                format!("{other:?} and {stored:?} in {} are renamed to one name", weights.origin());
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
    }
    // These only fill a gap, and only where they fit.
    let incidental: HashMap<_, _> = incidental.into_iter().collect();
    let mut twins = Vec::new();
    let (mut used, mut sources, mut report) = (HashSet::new(), Vec::new(), LoadReport::default());
    for member in members {
        let names = &member.names;
        if names.iter().all(|name| options.ignores(name)) {
            sources.push(None);
            continue;
        }
        let own: Vec<&str> = names.iter().filter_map(|name| offered.get(name).copied()).collect();
        let ties = options.ties.iter().filter(|(name, _)| names.contains(name));
        let source = own
            .first()
            .copied()
            .or_else(|| { ties }.find_map(|(_, source)| offered.get(source).copied()))
            .or_else(|| {
                let mut fillers = names.iter().filter_map(|name| incidental.get(name).copied());
                fillers.find(|stored| destination(member, weights, stored, options).is_ok())
            });
        if let Some(pair) =
            own.windows(2).find(|pair| weights.shape(pair[0]).ok() != weights.shape(pair[1]).ok())
        {
            let message = format!(
                "{pair:?} are tied in the module, but have two shapes in {}",
                weights.origin()
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        twins.extend(own.iter().skip(1).map(|&other| (own[0], other)));
        used.extend(own.into_iter().chain(source));
        report
            .missing
            .extend((source.is_none() && !member.is_optional()).then(|| names[0].clone()));
        sources.push(source);
    }
    report.unused =
        offered.into_values().filter(|stored| !used.contains(stored)).map(str::to_owned).collect();
    Ok(Matches { sources, twins, report })
}

fn check_complete(
    report: &LoadReport,
    found_none: bool,
    weights: &Weights,
    options: &LoadOptions,
) -> Result<()> {
    let mut faults = Vec::new();
    if !options.allow_missing && !report.missing.is_empty() {
        faults.push(format!("missing: {}", list(&report.missing)));
    }
    if !options.allow_unused && !report.unused.is_empty() {
        faults.push(format!("unused: {}", list(&report.unused)));
    }
    if faults.is_empty() {
        return Ok(());
    }
    let mut message = format!("{} does not fit the model; {}", weights.origin(), faults.join("; "));
    if found_none && let Some(hint) = prefix_hint(weights.names(), &report.missing, options) {
        message = format!("{message}. {hint}");
    }
    Err(Error::new(ErrorKind::Format, message))
}

fn is_transposed<B: Backend>(member: &Member<B>, options: &LoadOptions) -> bool {
    member.names.iter().any(|name| options.transposes(name))
        && member.slot().describe().shape.len() == 2
}

/// The dtype and the device that `member` takes the file's tensor `stored` as, if it fits. With no
/// dtype, it stays quantised.
fn destination<B: Backend>(
    member: &Member<B>,
    weights: &Weights,
    stored: &str,
    options: &LoadOptions,
) -> Result<(Option<DType>, Device<B>)> {
    // This fails inside the slot's own update, as `set` would when it is too late to turn back.
    let (is_tracked, present) = (member.slot().leaf()?.is_tracked(), member.slot().describe());
    let (shape, dtype) = (weights.shape(stored)?, weights.dtype(stored)?);
    let transposed = is_transposed(member, options);
    let misfit = |kind| {
        let theirs = format!("{stored:?} in {} is {dtype} {shape:?}", weights.origin());
        let ours = format!("{:?} is {} {:?}", member.names[0], present.dtype, present.shape);
        let note = if transposed { ", and is to be its transpose" } else { "" };
        Error::new(kind, format!("{theirs}, but the module's {ours}{note}"))
    };
    let fits =
        if transposed { shape.iter().rev().eq(&present.shape) } else { shape == present.shape };
    if !fits {
        return Err(misfit(ErrorKind::Shape));
    }
    // Floats may be rounded. Anything else must arrive with its values.
    let ours = present.dtype;
    let widens = !dtype.is_float()
        && ours != DType::Bool
        && (dtype == DType::Bool || (ours.is_integer() && ours.size() > dtype.size()));
    let dtype = match options.floats {
        _ if !(dtype == ours || widens || (dtype.is_float() && ours.is_float())) => {
            return Err(misfit(ErrorKind::DType));
        }
        Floats::As(wanted) if !wanted.is_float() => {
            return Err(Error::new(
                ErrorKind::DType,
                format!("floats cannot be loaded as {wanted}"),
            ));
        }
        _ if options.norms_in_f32 && member.is_of_norm() && ours.is_float() => DType::F32,
        Floats::As(wanted) if ours.is_float() => wanted,
        Floats::AsStored if dtype.is_float() => dtype,
        _ => ours,
    };
    let stays_quantized = weights.block_format(stored).is_some()
        && matches!(member.state, State::Param(_))
        && !(is_tracked || transposed || options.dequantize);
    Ok(((!stays_quantized).then_some(dtype), present.device))
}

fn list(names: &[String]) -> String {
    const MOST: usize = 8;
    let shown = names[..names.len().min(MOST)].join(", ");
    if names.len() > MOST { format!("{shown} and {} more", names.len() - MOST) } else { shown }
}
