// The alert job, which suspends its own process at one point of a checkpoint. It observes those points through a sink,
// a socket, a storage and a backend, and so must run on one thread.
import { writeSync } from 'node:fs'
import { connect } from 'node:net'
import { defineJob } from 'millrace'
import { buildAlerts, jobName } from './alerts-job.mjs'

const { BREAKPOINT, TRIGGER_SENSOR } = process.env
const END_TXN = 26

/** Becomes `triggered` on the trigger sensor's alert, `armed` on the next barrier, and `hit` at the breakpoint. */
let status = 'idle'

function checkBreakpoint(name) {
  if (status !== 'armed' || name !== BREAKPOINT) return
  status = 'hit'
  writeSync(2, `Suspended ${name}\n`)
  process.kill(process.pid, 'SIGSTOP')
}

const triggerSink = {
  open: () => ({
    write({ id }) {
      if (id === TRIGGER_SENSOR && status === 'idle') status = 'triggered'
    },
    snapshotState() {
      if (status === 'triggered') status = 'armed'
      checkBreakpoint('at the barrier')
    },
  }),
}

const socketFactory = ({ host, port, onConnect }) => {
  const socket = connect({ host, port, noDelay: true }, onConnect)
  const write = socket.write.bind(socket)
  socket.write = (bytes) => {
    const isCommit = bytes.length > 6 && bytes.readInt32BE() === bytes.length - 4 && bytes.readInt16BE(4) === END_TXN
    if (!isCommit) return write(bytes)
    checkBreakpoint('before the commit is sent')
    return write(bytes, () => checkBreakpoint('after the commit is sent'))
  }
  return socket
}

export async function openStorage(wrapped) {
  const storage = await (await import(wrapped.module)).openStorage(wrapped.options)
  return {
    ...storage,
    async create(name, bytes) {
      checkBreakpoint('before its files are stored')
      const isCreated = await storage.create(name, bytes)
      if (name.endsWith('.proposal')) checkBreakpoint('after its files are stored')
      return isCreated
    },
    delete(name) {
      checkBreakpoint('before old files are deleted')
      return storage.delete(name)
    },
  }
}

export async function openStore(wrapped, context) {
  const store = await (await import(wrapped.module)).openStore(wrapped.options, context)
  const write = store.write.bind(store)
  store.write = async (writes) => {
    const stamps = await write(writes.slice(0, 1))
    checkBreakpoint('halfway through updating the store')
    return [...stamps, ...(await write(writes.slice(1)))]
  }
  return store
}

export default defineJob(jobName, (env) => void buildAlerts(env).sinkTo('breakpoint', triggerSink), {
  kafka: { socketFactory },
})
