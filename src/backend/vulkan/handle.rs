//! Owned Vulkan objects and checked calls.

use std::rc::Rc;

use ash::prelude::VkResult;
use ash::vk;

use super::instance::Instance;
use crate::backend::{Failure, Result};

/// A logical device. Every object made from it holds a reference, so it is destroyed last.
pub struct Context {
    pub device: ash::Device,
    _instance: Instance,
}

impl Context {
    pub fn new(device: ash::Device, instance: Instance) -> Rc<Self> {
        Rc::new(Self { device, _instance: instance })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: no object of the device is left, and it is idle between calls.
        unsafe { self.device.destroy_device(None) };
    }
}

type Destroy<T> = unsafe fn(&ash::Device, T, Option<&vk::AllocationCallbacks<'_>>);

pub struct Handle<T: Copy> {
    pub raw: T,
    destroy: Destroy<T>,
    context: Rc<Context>,
}

impl<T: Copy> Handle<T> {
    /// Owns what `call` created on the context's device.
    pub fn new(context: &Rc<Context>, call: &str, created: VkResult<T>, destroy: Destroy<T>) -> Result<Self> {
        check(call, created).map(|raw| Self { raw, destroy, context: Rc::clone(context) })
    }
}

impl<T: Copy> Drop for Handle<T> {
    fn drop(&mut self) {
        // SAFETY: this is the object's one owner, and the device is idle between calls.
        unsafe { (self.destroy)(&self.context.device, self.raw, None) };
    }
}

pub fn describe(call: &str, code: vk::Result) -> String {
    // ash prints a code that it has no name for as its number.
    let name = Some(format!("{code:?}")).filter(|name| name.parse::<i32>().is_err());
    let name = name.map_or_else(|| "unknown result".to_owned(), |name| format!("VK_{name}"));
    format!("{call}: {name} ({})", code.as_raw())
}

pub fn check<T>(call: &str, result: VkResult<T>) -> Result<T> {
    result.map_err(|code| match code {
        vk::Result::ERROR_DEVICE_LOST => Failure::device_lost(describe(call, code)),
        _ => Failure::refused(describe(call, code)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_are_named_and_only_a_loss_is_a_fault() {
        let failure = |code| check::<()>("vkCall", Err(vk::Result::from_raw(code))).unwrap_err();
        assert_eq!(failure(-2), Failure::refused("vkCall: VK_ERROR_OUT_OF_DEVICE_MEMORY (-2)"));
        assert_eq!(failure(-4), Failure::device_lost("vkCall: VK_ERROR_DEVICE_LOST (-4)"));
        assert_eq!(failure(-777), Failure::refused("vkCall: unknown result (-777)"));
    }
}
