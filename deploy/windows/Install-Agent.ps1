#Requires -RunAsAdministrator
<#
.SYNOPSIS
Installs or upgrades a lab's agent as a service with its own account. A volunteer uses `gfxfarm-agent join` instead.

.EXAMPLE
.\Install-Agent.ps1 -Binary .\gfxfarm-agent.exe -Controller https://farm.example.org -TokenFile .\lab.token
#>
param(
    [Parameter(Mandatory)] [string] $Binary,
    [Parameter(Mandatory)] [uri] $Controller,
    [Parameter(Mandatory)] [string] $TokenFile
)
$ErrorActionPreference = 'Stop'

$name = 'gfxfarm-agent'
$account = "NT SERVICE\$name"
$program = Join-Path $env:ProgramFiles 'gfxfarm\gfxfarm-agent.exe'
$data = Join-Path $env:ProgramData 'gfxfarm'
$config, $token, $state = 'agent.yaml', 'agent.token', 'state' | ForEach-Object { Join-Path $data $_ }

function Invoke-Checked([string] $Tool) {
    & $Tool @args | Out-Null
    if ($LASTEXITCODE) { throw "$Tool $args failed with $LASTEXITCODE" }
}

if (Get-Service $name -ErrorAction SilentlyContinue) {
    Stop-Service $name
} else {
    $command = "`"$program`" --config `"$config`" --token-file `"$token`" --state `"$state`""
    New-Service $name -DisplayName 'gfxfarm agent' -BinaryPathName $command -StartupType Automatic | Out-Null
}
Invoke-Checked sc.exe config $name obj= $account
Invoke-Checked sc.exe failure $name reset= 86400 actions= restart/10000
Invoke-Checked sc.exe failureflag $name 1

New-Item -ItemType Directory -Force (Split-Path $program), $state | Out-Null
# Every user may read ProgramData, so it is closed before the token goes in. The SIDs are the system's and the administrators'.
Invoke-Checked icacls.exe $data /inheritance:r /grant:r '*S-1-5-18:(OI)(CI)F' '*S-1-5-32-544:(OI)(CI)F' "${account}:(OI)(CI)RX"
Invoke-Checked icacls.exe $state /grant "${account}:(OI)(CI)M"
Copy-Item $Binary $program
Set-Content $token (Get-Content $TokenFile) -Encoding ascii
if (-not (Test-Path $config)) {
    Set-Content $config "controller: $($Controller.AbsoluteUri)" -Encoding utf8
}
Start-Service $name
"$name is running. Its settings are in $config."
