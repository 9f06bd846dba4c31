//! Loads and launches the kernels of `probes/cuda`.

use std::ptr::{null_mut, without_provenance_mut};
use std::rc::Rc;

use super::amd;
use super::context::{Context, Handle, Stream};
use super::driver::{Driver, Vendor};
use super::hiprtc::Hiprtc;
use super::library::{Raw, output};
use super::memory::address;
use crate::backend::{Kernel, Launch, Result, text};

const PTX: &str = concat!(include_str!("../../../probes/cuda/kernels.ptx"), "\0");

pub struct Kernels {
    /// In the order of [`Kernel::ALL`].
    functions: Vec<Raw>,
    _module: Handle,
    /// HIP may read a code object when a kernel is first used, so it outlives the module.
    _code: Vec<u8>,
}

impl Kernels {
    pub fn load(context: &Rc<Context>) -> Result<Self> {
        let mut code = Vec::new();
        let load = |driver: &Driver, module: &mut Raw| match driver.vendor {
            Vendor::Nvidia => load_ptx(driver, module),
            Vendor::Amd => {
                code = Hiprtc::load(driver)?.build(&amd::architecture(driver, context.device())?)?;
                // SAFETY: `code` is a whole code object, and is kept.
                unsafe { driver.load_code(module, code.as_ptr()) }.map_err(|error| error.unsupported(""))
            }
        };
        let module = context.create(load, Driver::unload_module)?;
        let driver = context.enter()?;
        let find = |kernel: &Kernel| {
            // SAFETY: the module is loaded, and the name ends in a NUL.
            output(|function| unsafe { driver.kernel(function, module.raw, kernel.entry_point().as_ptr()) })
                .map_err(|error| error.unsupported(""))
        };
        let functions = Kernel::ALL.iter().map(find).collect::<Result<_>>()?;
        Ok(Self { functions, _module: module, _code: code })
    }

    /// # Safety
    /// The launch's buffers must live until the stream has finished.
    pub unsafe fn launch(&self, stream: &Stream, launch: &Launch<'_>) -> Result<()> {
        fn argument<T>(value: &T) -> Raw {
            std::ptr::from_ref(value).cast_mut().cast()
        }
        let [a, b, c] = launch.slices;
        let buffers = [address(a)?, address(b)?, address(c)?];
        let mut arguments: Vec<_> = buffers.iter().map(argument).collect();
        arguments.extend([argument(&launch.words), argument(&launch.first)]);
        arguments.extend(launch.params.iter().map(argument));
        // These are the kernels' launch bounds. A gather is limited to a share of the multiprocessors
        // by its number of groups, so each group is as wide as the hardware allows.
        let width = if launch.kernel == Kernel::Gather { 1024 } else { 256 };
        let (driver, function) = (stream.context().enter()?, self.functions[launch.kernel as usize]);
        let (groups, arguments) = (launch.groups, arguments.as_mut_ptr());
        // SAFETY: the arguments have the kernel's types and are only read, during the call. The kernel
        // stays inside its slices.
        Ok(unsafe {
            driver.launch(function, groups, 1, 1, width, 1, 1, 0, stream.raw(), arguments, null_mut())
        }?)
    }
}

fn load_ptx(driver: &Driver, module: &mut Raw) -> Result<()> {
    const ERROR_LOG_BUFFER: i32 = 5;
    const ERROR_LOG_BUFFER_SIZE_BYTES: i32 = 6;
    let mut log = [0u8; 4096];
    let mut options = [ERROR_LOG_BUFFER, ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values: [Raw; 2] = [log.as_mut_ptr().cast(), without_provenance_mut(log.len())];
    // SAFETY: the text ends in a NUL, and each option has its value: numbers stand in place of pointers.
    unsafe { driver.load_ptx(module, PTX.as_ptr(), 2, options.as_mut_ptr(), values.as_mut_ptr()) }
        .map_err(|error| error.unsupported(&text(&log)))
}
