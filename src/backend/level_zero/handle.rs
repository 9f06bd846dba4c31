//! Owned Level Zero objects.

use std::cell::RefCell;
use std::ptr::null_mut;
use std::rc::{Rc, Weak};

use super::api::{Raw, Ze, call};
use super::structs::ContextDesc;
use crate::backend::Result;

type Destroy = unsafe extern "C" fn(Raw) -> u32;

pub struct Handle {
    pub raw: Raw,
    destroy: Destroy,
}

impl Handle {
    /// Owns what `create` stores; `destroy` must be the function for that kind of object.
    pub fn new(destroy: Destroy, create: impl FnOnce(*mut Raw) -> Result<()>) -> Result<Self> {
        let mut raw = null_mut();
        create(&raw mut raw).map(|()| Self::adopt(destroy, raw))
    }

    pub fn adopt(destroy: Destroy, raw: Raw) -> Self {
        Self { raw, destroy }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: this is the object's one owner, the device is idle, and `destroy` matches its kind.
        unsafe { (self.destroy)(self.raw) };
    }
}

/// A driver's one context. Its devices share it, because a copy cannot leave a context.
pub struct Context {
    pub ze: Ze,
    driver: Raw,
    handle: Handle,
}

impl Context {
    pub fn of(ze: Ze, driver: Raw) -> Result<Rc<Self>> {
        thread_local!(static OPEN: RefCell<Vec<Weak<Context>>> = RefCell::default());
        OPEN.with_borrow_mut(|open| {
            if let Some(context) = open.iter().filter_map(Weak::upgrade).find(|open| open.driver == driver) {
                return Ok(context);
            }
            // SAFETY: the driver came from the loader, and the descriptor outlives the call.
            let handle = Handle::new(ze.zeContextDestroy, |out| unsafe {
                call!(ze, zeContextCreate(driver, &ContextDesc::default(), out))
            })?;
            let context = Rc::new(Self { ze, driver, handle });
            open.push(Rc::downgrade(&context));
            Ok(context)
        })
    }

    pub fn raw(&self) -> Raw {
        self.handle.raw
    }
}
