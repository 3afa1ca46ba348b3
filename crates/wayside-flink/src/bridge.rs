//! The native methods of `wayside.flink.Native`. An error or a panic is thrown as a `RuntimeException`.
#![expect(unsafe_code, reason = "the JVM finds these functions by their unmangled names")]

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jni::EnvUnowned;
use jni::errors::{Error, ThrowRuntimeExAndDefault};
use jni::objects::{JByteArray, JClass};

use crate::Result;
use crate::host::{Host, Verb};

/// Java holds a number and no pointer, so a stale handle is an error and nothing worse.
static HOSTS: Mutex<BTreeMap<i64, Arc<Mutex<Host>>>> = Mutex::new(BTreeMap::new());
static NEXT_HANDLE: AtomicI64 = AtomicI64::new(1);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn or_throw<T>(env: &mut jni::Env, result: Result<T>) -> std::result::Result<T, Error> {
    result.map_err(|error| env.throw(error.to_string()).err().unwrap_or(Error::JavaException))
}

#[unsafe(no_mangle)]
extern "system" fn Java_wayside_flink_Native_open<'a>(
    mut env: EnvUnowned<'a>,
    _: JClass<'a>,
    config: JByteArray<'a>,
) -> i64 {
    let opened = env.with_env(|env| {
        let host = Host::start(&env.convert_byte_array(&config)?);
        let (host, handle) = (or_throw(env, host)?, NEXT_HANDLE.fetch_add(1, Ordering::Relaxed));
        lock(&HOSTS).insert(handle, Arc::new(Mutex::new(host)));
        Ok::<_, Error>(handle)
    });
    opened.resolve::<ThrowRuntimeExAndDefault>()
}

#[unsafe(no_mangle)]
extern "system" fn Java_wayside_flink_Native_call<'a>(
    mut env: EnvUnowned<'a>,
    _: JClass<'a>,
    handle: i64,
    verb: i32,
    number: i64,
    bytes: JByteArray<'a>,
) -> JByteArray<'a> {
    let called = env.with_env(|env| {
        let (host, bytes) = (lock(&HOSTS).get(&handle).cloned(), env.convert_byte_array(&bytes)?);
        let frames = match host {
            Some(host) => lock(&host).call(Verb::of(verb, number, bytes)),
            None => Err("the operator has been closed".into()),
        };
        let frames = or_throw(env, frames)?;
        env.byte_array_from_slice(&frames)
    });
    called.resolve::<ThrowRuntimeExAndDefault>()
}

#[unsafe(no_mangle)]
extern "system" fn Java_wayside_flink_Native_close<'a>(_: EnvUnowned<'a>, _: JClass<'a>, handle: i64) {
    // Dropped once the map is free again, since that waits for the host's thread.
    let _host = lock(&HOSTS).remove(&handle);
}
