import { createHash } from 'node:crypto'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { runCommand } from '../command.ts'
import { getCachedDirectory } from './cache.ts'
import { findProgram } from './programs.ts'

export const KAFKA_VERSION = process.env.KAFKA_VERSION || '4.4.0'

const APICURIO = 'apicurio-registry-app-2.3.1.Final'
const APICURIO_URL = `https://repo.maven.apache.org/maven2/io/apicurio/apicurio-registry-app/2.3.1.Final/${APICURIO}-all.tar.gz`
const APICURIO_SHA256 = 'be3a1b4358cf0e4a1b11a8a4dca04ea9c25f575fb70a9fc93d3f2df0f8fbbfd8'

/** A Java class path with Kafka's broker, its client and their dependencies. */
export async function getKafkaClassPath(version = KAFKA_VERSION): Promise<string> {
  const directory = await getCachedDirectory(`kafka-${version}`, async (cwd) => {
    await writeFile(join(cwd, 'pom.xml'), createKafkaPom(version))
    const goal = 'org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies'
    const flags = ['-DoutputDirectory=libs', '-DincludeScope=runtime', '-Daether.dependencyCollector.impl=bf']
    await runCommand(await findProgram('mvn'), ['--batch-mode', '--quiet', goal, ...flags], { cwd })
  })
  return join(directory, 'libs', '*')
}

function createKafkaPom(version: string): string {
  return `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>millrace</groupId><artifactId>kafka</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>${version}</version></dependency>
  </dependencies>
</project>`
}

export async function getApicurioJar(): Promise<string> {
  const directory = await getCachedDirectory(APICURIO, async (cwd) => {
    const response = await fetch(APICURIO_URL)
    if (!response.ok) throw new Error(`${APICURIO_URL} returned HTTP ${response.status}`)
    const archive = Buffer.from(await response.arrayBuffer())
    if (createHash('sha256').update(archive).digest('hex') !== APICURIO_SHA256) {
      throw new Error(`${APICURIO_URL} does not have the expected checksum`)
    }
    await runCommand('tar', ['-xzf', '-'], { cwd, input: archive })
  })
  return join(directory, `${APICURIO}-runner.jar`)
}
