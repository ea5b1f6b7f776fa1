// Runs in Stryker's sandbox. It writes a .js file beside each .ts file, so that Node can load the tests without Jest.
import { readdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { transformFileSync } from '@swc/core';
import { swc, swcToCommonJs } from '../support/jest-config.js';

const importOf = (file) => `'${pathToFileURL(resolve(file))}'`;

for (const folder of ['lib', 'test', 'bench']) {
  for (const name of readdirSync(folder, { recursive: true })) {
    if (!/\.c?ts$/.test(name) || name.includes('node_modules')) continue;
    const file = join(folder, name);
    const code = transformFileSync(file, name.endsWith('.cts') ? swcToCommonJs : swc)
      .code.replace(/(?<=from )'@jest\/globals'/, importOf('test/mutation/jest-globals.js'))
      .replace(/(?<=from )'nestjs-breakwater(\/[\w-]+)?'/g, (_, subpath = '') => importOf(`lib${subpath}/index.js`));
    // Only the dry run needs coverage, which is slow to count. Under a mutant, the runner uses these calls to end a loop.
    const quicker = code.replace('function cover() {', '$& if (ns.activeMutant) return ns.onStatement();');
    writeFileSync(file.replace(/ts$/, 'js'), quicker);
  }
}
