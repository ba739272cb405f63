import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { findProgram } from './install/programs.ts'
import { findFreePort, LOOPBACK } from './ports.ts'
import { ServerProcess, type Stoppable } from './server-process.ts'

const BUCKET = 'checkpoints'
const REGION = 'us-east-1'
const CREDENTIALS = { accessKeyId: 'test-access-key', secretAccessKey: 'test-secret-key' }

export interface S3Server extends Stoppable {
  /** Exists and is empty. */
  bucket: string
  /** Options for `s3Storage` or an `S3Client`. */
  connection: { endpoint: string; region: string; credentials: typeof CREDENTIALS }
  /** The same for a child process. */
  env: Record<string, string>
}

/** Starts SeaweedFS with its S3 gateway. It delays writes for its first 15 seconds. */
export async function startS3(): Promise<S3Server> {
  const weed = await findProgram('weed')
  const server = new ServerProcess('s3')
  const credentials = [{ accessKey: CREDENTIALS.accessKeyId, secretKey: CREDENTIALS.secretAccessKey }]
  const identities = [{ name: 'test', credentials, actions: ['Admin', 'Read', 'Write', 'List'] }]
  await writeFile(join(server.directory, 's3.json'), JSON.stringify({ identities }))

  const port = await findFreePort()
  const flags = ['-dir=.', `-ip=${LOOPBACK}`, `-ip.bind=${LOOPBACK}`, '-master.telemetry=false', '-master.peers=none']
  flags.push('-master.volumeSizeLimitMB=64', '-volume.max=100', '-volume.minFreeSpace=0')
  flags.push('-s3', '-s3.config=s3.json', '-s3.port.iceberg=0', `-s3.port=${port}`)
  for (const name of ['master.port', 'volume.port', 'filer.port']) {
    flags.push(`-${name}=${await findFreePort()}`, `-${name}.grpc=${await findFreePort()}`)
  }
  flags.push(`-s3.port.grpc=${await findFreePort()}`, '-filer.localSocket=filer.sock', '-s3.localSocket=s3.sock')

  const connection = { endpoint: `http://${LOOPBACK}:${port}`, region: REGION, credentials: CREDENTIALS }
  await server.start([weed, 'server', ...flags], () => createBucket(connection))
  const env = {
    AWS_ENDPOINT_URL: connection.endpoint,
    AWS_REGION: REGION,
    AWS_ACCESS_KEY_ID: CREDENTIALS.accessKeyId,
    AWS_SECRET_ACCESS_KEY: CREDENTIALS.secretAccessKey,
  }
  return { bucket: BUCKET, connection, env, stop: () => server.stop() }
}

async function createBucket(connection: S3Server['connection']): Promise<unknown> {
  const { CreateBucketCommand, S3Client } = await import('@aws-sdk/client-s3')
  const client = new S3Client({ ...connection, forcePathStyle: true, maxAttempts: 1 })
  return client.send(new CreateBucketCommand({ Bucket: BUCKET })).finally(() => client.destroy())
}
