import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { runCommand } from './command.ts'
import { findProgram } from './install/programs.ts'
import { LOOPBACK } from './ports.ts'

/** A certificate authority, and a certificate for `localhost` that it signed, valid for servers and clients. */
export interface Certificates {
  /** PEM texts, named as `tls.connect` takes them. */
  pem: { ca: string; cert: string; key: string }
  files: { ca: string; cert: string; key: string }
}

export async function createCertificates(directory: string): Promise<Certificates> {
  const openssl = await findProgram('openssl')
  const issue = (args: string): Promise<string> =>
    runCommand(openssl, `req -x509 -newkey rsa:2048 -nodes -days 2 ${args}`.split(' '), { cwd: directory })
  await issue('-subj /CN=test-authority -keyout ca.key -out ca.pem')
  await issue(
    '-subj /CN=localhost -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key ' +
      `-addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost,IP:${LOOPBACK}`,
  )
  const files = { ca: join(directory, 'ca.pem'), cert: join(directory, 'cert.pem'), key: join(directory, 'key.pem') }
  const read = (file: string): Promise<string> => readFile(file, 'utf8')
  return { files, pem: { ca: await read(files.ca), cert: await read(files.cert), key: await read(files.key) } }
}
