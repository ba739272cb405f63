import { expect, test } from '@jest/globals'
import { getExtraBytes, getHeadroomBytes } from './garbage-collector.ts'

test.each([
  [{}, Infinity],
  [{ state: 'heap', parallelism: 2 }, Infinity],
  [{ state: 'redis://localhost', parallelism: 2, threads: 16 }, 0],
  [{ state: 'redis://localhost', parallelism: 16, threads: 2 }, 0],
  [{ state: 'rocksdb:state', parallelism: 16, threads: 4 }, 256],
])('a job with the flags %j may use %d MiB more before its heap growth is cut', (flags, mebibytes) => {
  expect(getExtraBytes(flags) / 2 ** 20).toBe(mebibytes)
})

test.each([
  [{ state: 'redis://localhost' }, [80, 80, 48, 16, 16]],
  [{ state: 'rocksdb:state' }, [80, 16, 16, 16, 16]],
  [{ state: 'heap' }, [80, 80, 80, 80, 80]],
  [undefined, [80, 16, 16, 16, 16]],
])('with the flags %j, the headroom in MiB falls as %j while the process grows', (flags, expected) => {
  const headrooms = [383, 384, 408, 432, 900].map((rss) => getHeadroomBytes(rss * 2 ** 20, flags) / 2 ** 20)
  expect(headrooms).toEqual(expected)
})
