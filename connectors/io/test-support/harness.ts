import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, expect } from '@jest/globals'
import type { Source } from '../../../core/spi/source.ts'

/** Returns a function that creates empty temporary directories, which are deleted after the test file. */
export function useTemporaryDirectories() {
  const root = mkdtempSync(join(tmpdir(), 'millrace-io-'))
  afterAll(() => rmSync(root, { recursive: true }))
  return () => mkdtempSync(join(root, 'case-'))
}

/** Creates the context of a connector that has one list state, restored from `saved`. */
export function createConnectorContext(connector: { state?: object }, saved?: unknown[], overrides = {}) {
  let list = structuredClone(saved ?? [])
  const handle = { get: () => list, update: (values: unknown[]) => (list = structuredClone(values)) }
  const warnings: string[] = []
  const ignore = (): void => {}
  const context: any = {
    jobName: 'job',
    operatorId: 'operator',
    subtaskIndex: 0,
    parallelism: 1,
    isRestored: saved !== undefined,
    state: Object.fromEntries(Object.keys(connector.state ?? {}).map((name) => [name, handle])),
    log: { debug: ignore, info: ignore, warn: (_: object, message: string) => warnings.push(message) },
    signal: new AbortController().signal,
    counter: () => ({ inc: ignore }),
    ...overrides,
  }
  return { context, warnings, saved: handle.get }
}

/** Opens a source and polls it as the runtime does. */
export async function openSource<T>(source: Source<T>, restored?: unknown[], overrides = {}) {
  const values: T[] = []
  const positions: number[] = []
  let wake = (): void => {}
  const emit = (value: T, position: number): void => {
    values.push(value)
    positions.push(position)
  }
  const partition = { emit, caughtUp: false, paused: false, finish() {} }
  const { context, warnings, saved } = createConnectorContext(source, restored, {
    addPartition: () => partition,
    wake: () => wake(),
    ...overrides,
  })
  const reader = await source.open(context)

  async function readUntil(isDone: () => boolean): Promise<T[]> {
    while (!isDone()) {
      const result = reader.poll(1)
      if (result === 'finished') break
      if (result === 'waiting' && !isDone()) await new Promise<void>((resolve) => (wake = resolve))
    }
    return values
  }

  return {
    reader,
    partition,
    positions,
    warnings,
    readUntil,
    read: (count: number) => readUntil(() => values.length >= count),
    readAll: () => readUntil(() => false).finally(() => reader.close?.()),
    async checkpointAndStop() {
      await reader.snapshotState?.(1)
      await reader.close?.()
      return saved()
    },
  }
}

/** Creates the argument of `toMatchObject` for an error with `code` and a matching `message`. */
export function createErrorMatcher(code: string, message: RegExp | string) {
  return {
    code,
    message: typeof message === 'string' ? expect.stringContaining(message) : expect.stringMatching(message),
  }
}
