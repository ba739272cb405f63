import { expect, test } from '@jest/globals'
import { s3Storage } from './index.ts'

test('the URL gives the bucket, a normalized prefix and the connection settings', () => {
  const { description, options } = s3Storage({ url: 's3://bucket//a%20b/c/?endpoint=http://127.0.0.1:9000&region=x' })
  expect(description).toBe('s3://bucket/a%20b/c/')
  expect(options).toMatchObject({
    prefix: 'a%20b/c/',
    endpoint: 'http://127.0.0.1:9000',
    region: 'x',
    forcePathStyle: true,
  })
  expect(s3Storage({ url: 's3://bucket' }).options.prefix).toBe('')
})

test.each([
  { url: 'bucket/prefix' },
  { url: 's3://key:hunter2@bucket' },
  { url: 's3://bucket/../other' },
  { url: 's3://bucket?regoin=x' },
  { url: 's3://bucket?forcePathStyle=yes' },
  { url: 's3://bucket', endpoint: 'localhost:9000' },
  { url: 's3://bucket', credentials: { secretAccessKey: 'hunter2' } },
  { url: 's3://bucket', bucket: 'other' },
])('%j is rejected without showing a secret', (options) => {
  expect(() => s3Storage(options)).toThrow(
    expect.objectContaining({ code: 'INVALID_OPTION', message: expect.not.stringContaining('hunter2') }),
  )
})
