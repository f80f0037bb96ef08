import { describe, expect, test } from "bun:test";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { CHECKOUT } from "../support/process.ts";
import { createProject } from "../support/project.ts";

const PAGES = ["README.md", "CHANGELOG.md", ...new Bun.Glob("docs/**/*.md").scanSync(CHECKOUT)].sort();

/** An unlabelled block is a policy too, if it starts like one. */
const STARTS_A_POLICY = /^(#.*\n|\n)*(rule \S+:|(use|test) "|(let|source) \w+ =|trust |(block|kill|notify) \w+ )/;

function readPage(page) {
  const found = { policies: [], links: [], anchors: [] };
  Bun.markdown.render(readFileSync(join(CHECKOUT, page), "utf8"), {
    code(text, meta) {
      if (meta?.language ? meta.language === "ap" : STARTS_A_POLICY.test(text)) found.policies.push(text);
      for (const [, rule] of text.matchAll(/(?:--rule|rule add) '([^']+)'/g)) found.policies.push(rule);
      return "";
    },
    link(text, { href }) {
      if (!URL.canParse(href)) found.links.push(href);
      return text;
    },
    heading(text) {
      found.anchors.push(
        text
          .toLowerCase()
          .replace(/[^\w -]/g, "")
          .replaceAll(" ", "-"),
      );
      return "";
    },
  });
  return found;
}

test("the README shows a policy and links to every page", () => {
  const { policies, links } = readPage("README.md");
  expect(policies).not.toBeEmpty();
  expect(links).toEqual(expect.arrayContaining(PAGES.filter((page) => page !== "README.md")));
});

describe.each(PAGES)("%s", (page) => {
  const { policies, links } = readPage(page);

  for (const policy of policies) {
    test(`actplane check accepts ${policy.split("\n")[0]}`, async () => {
      const project = await createProject({ policy });
      expect(await project.actplane(["check"])).toMatchObject({ status: 0 });
    });
  }

  test("its links lead somewhere", () => {
    const broken = links.filter((link) => {
      const [file, anchor] = link.split("#");
      const target = file ? join(dirname(page), file) : page;
      return !existsSync(join(CHECKOUT, target)) || (anchor && !readPage(target).anchors.includes(anchor));
    });
    expect(broken).toEqual([]);
  });
});
