import { randomInt } from 'node:crypto'
import { createSocket } from 'node:dgram'
import { once } from 'node:events'
import { createServer } from 'node:net'

export const LOOPBACK = '127.0.0.1'

/**
 * Returns a loopback port that stays free while its server starts or restarts. It is below the ephemeral port range,
 * and this process binds the UDP port of the same number as a lock against other test processes.
 */
export async function findFreePort(): Promise<number> {
  for (;;) {
    const port = randomInt(20_000, 32_000)
    const lockSocket = createSocket('udp4').unref()
    try {
      await once(lockSocket.bind(port, LOOPBACK), 'listening')
      const probeServer = createServer()
      await once(probeServer.listen(port, LOOPBACK), 'listening')
      await once(probeServer.close(), 'close')
      return port
    } catch (error) {
      lockSocket.close()
      if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error
    }
  }
}
