//! Running `sconce-kernels` on a buffer that may be on a GPU.

use sconce_core::Result;
use sconce_core::backend::{Operand, View, ViewMut, report_host_fallback};
use tch::Device;

use crate::{LibTorch, LibTorchStorage};

/// An operand on the host: itself if it was there already, and else a copy.
pub(crate) struct Staged<'a> {
    original: Operand<'a, LibTorch>,
    copy: Option<LibTorchStorage>,
}

impl<'a> Staged<'a> {
    pub(crate) fn new(op: &str, view: View<'a, LibTorch>) -> Result<Self> {
        Self::of_operand(op, Operand::View(view))
    }

    pub(crate) fn of_operand(op: &str, original: Operand<'a, LibTorch>) -> Result<Self> {
        let copy =
            original.view().map(|view| copy_to_host(op, view.storage())).transpose()?.flatten();
        Ok(Self { original, copy })
    }

    pub(crate) fn operand(&self) -> Result<Operand<'_, LibTorch>> {
        self.original.project(|storage| Ok(self.copy.as_ref().unwrap_or(storage)))
    }

    pub(crate) fn view(&self) -> Result<View<'_, LibTorch>> {
        let operand = self.operand()?;
        operand.view_or(operand)
    }

    /// Moves a result to the device that this view came from.
    pub(crate) fn send_back(&self, result: LibTorchStorage) -> Result<LibTorchStorage> {
        result.moved_to(self.original.view().map_or(Device::Cpu, |view| view.storage().device()))
    }
}

/// Runs `update` on `target`, or on a copy on the host that is then written back.
pub(crate) fn update_on_host<R>(
    op: &str,
    target: ViewMut<'_, LibTorch>,
    update: impl FnOnce(ViewMut<'_, LibTorch>) -> Result<R>,
) -> Result<()> {
    let Some(mut copy) = copy_to_host(op, target.as_view().storage())? else {
        return update(target).map(drop);
    };
    let mut original = None;
    update(target.project(|storage| {
        original = Some(storage);
        Ok(&mut copy)
    })?)?;
    original.map_or(Ok(()), |storage| storage.copy_from(&copy))
}

fn copy_to_host(op: &str, storage: &LibTorchStorage) -> Result<Option<LibTorchStorage>> {
    if storage.device() == Device::Cpu {
        return Ok(None);
    }
    report_host_fallback(op);
    storage.copied_to(Device::Cpu).map(Some)
}
