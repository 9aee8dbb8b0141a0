// Block RAM with one write port and one read port. A read takes two cycles, because the RAM's
// own output is too slow to feed logic. No stage uses a word in the cycle it is written.
`timescale 1ns / 1ps
`default_nettype none

module sagnac_memory #(
    parameter integer WIDTH        = 46,
    parameter integer ADDRESS_BITS = 9
) (
    input  wire                    clk,
    input  wire                    write,
    input  wire [ADDRESS_BITS-1:0] write_address,
    input  wire [       WIDTH-1:0] write_data,
    input  wire [ADDRESS_BITS-1:0] read_address,
    output reg  [       WIDTH-1:0] read_data
);
  (* no_rw_check *) reg [WIDTH-1:0] words[0:(1<<ADDRESS_BITS)-1];
  reg [WIDTH-1:0] fetched;

  always @(posedge clk) begin
    if (write) words[write_address] <= write_data;
    fetched   <= words[read_address];
    read_data <= fetched;
  end
endmodule

`default_nettype wire
