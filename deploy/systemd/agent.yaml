# Each key is a flag of `gfxfarm agent`. Its token goes in agent.token beside this file.
controller: http://127.0.0.1:7400
# label: [lab]
# cache-size: 64GiB
