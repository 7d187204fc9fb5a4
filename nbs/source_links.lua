-- nbdev links each definition to its source under `git_url`. While that setting is empty, drop those links.
function Link(link)
  if link.target:match("^/blob/") then
    return {}
  end
end
