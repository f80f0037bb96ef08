import { createProject } from "../support/project.ts";

const [FOLDERS, FILES_EACH] = [5000, 20];
export const LARGE_FILES = FOLDERS * FILES_EACH;

export const largeProject = (policy: string) =>
  createProject({
    policy,
    files: {
      "../make.py": `import os
for folder in range(${FOLDERS}):
    os.makedirs(path := f"tree/{folder // 70}/{folder}")
    for file in range(${FILES_EACH}): open(f"{path}/{file}.ts", "w").write(f"export const n = {folder}.{file};\\n" * 30)`,
    },
    setup: "python3 ../make.py; git add -A; git commit -qm tree; git gc -q; sleep 1; git status >/dev/null",
  });
