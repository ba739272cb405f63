import { existsSync, readFileSync, readlinkSync } from 'node:fs'
import { hostname } from 'node:os'
import { getSystemErrorCode } from '../../../core/util/files.ts'
import type { Heartbeat } from '../manifest.ts'

const BOOT_ID_PATH = '/proc/sys/kernel/random/boot_id'
const PID_NAMESPACE_PATH = '/proc/self/ns/pid'

let ownPidNamespace: string | undefined

export function createHeartbeat(intervalMs: number, isFinal = false): Heartbeat {
  return {
    host: hostname(),
    pid: process.pid,
    pidNamespace: getPidNamespace(),
    intervalMs,
    ...(isFinal && { isFinal }),
  }
}

/** True only if the owner has certainly stopped: its heartbeat is final, or its process id is verifiably unused. */
export function hasStopped(heartbeat: Heartbeat | undefined): boolean {
  if (!heartbeat) return false
  return heartbeat.isFinal === true || (isLocal(heartbeat) && !isPidInUse(heartbeat.pid))
}

/** Whether the process id can be checked from this process. */
export function isLocal({ host, pidNamespace }: Heartbeat): boolean {
  return host === hostname() && pidNamespace === getPidNamespace()
}

/** Containers may share a host name without sharing process ids. Empty on systems that have no such namespaces. */
function getPidNamespace(): string {
  ownPidNamespace ??= [BOOT_ID_PATH, PID_NAMESPACE_PATH].every((path) => existsSync(path))
    ? `${readFileSync(BOOT_ID_PATH, 'utf8').slice(0, 8)}/${readlinkSync(PID_NAMESPACE_PATH)}`
    : ''
  return ownPidNamespace
}

function isPidInUse(pid: number): boolean {
  try {
    // Signal 0 is not delivered: it only checks that the process exists.
    return process.kill(pid, 0)
  } catch (error) {
    return getSystemErrorCode(error) !== 'ESRCH'
  }
}
