// A job with a custom commit log, stored in the directory COMMIT_LOG_DIRECTORY. It counts three records and then idles.
import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { defineJob, valueState, type CommitLogProvider } from 'millrace'
import { iterableSource } from 'millrace/io'

const fileCommitLog: CommitLogProvider = {
  kind: 'files',
  async open({ jobName }) {
    const path = join(process.env.COMMIT_LOG_DIRECTORY!, `${jobName}.json`)
    const readLog = (): { marker?: string; output: string[] } =>
      existsSync(path) ? JSON.parse(readFileSync(path, 'utf8')) : { output: [] }
    let pendingOutput: string[] = []
    return {
      peek: async () => readLog().marker,
      async recover() {
        pendingOutput = []
        return readLog().marker
      },
      write: async ({ bytes }) => void pendingOutput.push(Buffer.from(bytes).toString()),
      async commit(marker, durable) {
        await durable
        const output = [...readLog().output, ...pendingOutput.splice(0)]
        writeFileSync(`${path}.tmp`, JSON.stringify({ marker, output }))
        renameSync(`${path}.tmp`, path)
      },
      close: async () => {},
    }
  },
}

// With CLUSTER_SERVICES set, the provider has services that report their use by throwing.
const commitLog: CommitLogProvider = process.env.CLUSTER_SERVICES
  ? {
      ...fileCommitLog,
      clusterServices: {
        openGroup: () => Promise.reject(new Error('custom openGroup was called')),
        openRepartitionTopics: () => Promise.reject(new Error('custom openRepartitionTopics was called')),
      },
    }
  : fileCommitLog

export default defineJob('file-counts', (env) => {
  env.fromSource('idle', { open: () => ({ poll: () => 'waiting' }) })
  env
    .fromSource('keys', iterableSource(['a', 'b', 'a']))
    .keyBy((key) => key)
    .process('count', {
      state: { count: valueState<number>() },
      processElement(key, { state }, out) {
        state.count.update((state.count.value() ?? 0) + 1)
        out.collect(`${key} ${state.count.value()}`)
      },
    })
    .sinkTo('output', {
      commitLog,
      open: ({ transaction }) => ({
        write: (line) => transaction.send({ target: undefined, bytes: new TextEncoder().encode(String(line)) }),
      }),
    })
})
